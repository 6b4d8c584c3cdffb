"""The functions that Spark runs on its executors. They see Arrow and pandas data, never a session."""
