"""What the driver and the workers share: plans, units of input, reports, errors and arrays."""
