"""Finding or starting a session, and running jobs on it so that they can be named and stopped."""

import os
import re
import shutil
import sys
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

import pyspark
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession
from pyspark.util import inheritable_thread_target

from joincount.options.declared import Options
from joincount.running import resources
from joincount.running.guard import current_guard
from joincount.running.run import Run
from joincount.running.streams import quiet_children
from joincount.sources.frames import library_of
from joincount.sources.listing import without_secrets
from joincount_udfs.encode.times import NAMES_OF_UTC
from joincount_udfs.model.datatypes import Semantics
from joincount_udfs.model.errors import EngineError, InputError, JoinCountError

if TYPE_CHECKING:  # pyspark-client has neither
    from pyspark import SparkContext, StatusTracker

_BROADCAST_FAILURES = (
    "Cannot broadcast the table",
    "Not enough memory to build and broadcast",
    "Could not execute broadcast",
    "Can not build a HashedRelation",
)
_QUIET_LOG = (Path(__file__).parent / "quiet.properties").as_uri()
_BATCH_BYTES = "spark.sql.execution.arrow.maxBytesPerBatch"
_USUAL_WIDTH = 200
# 22 is SQL's class for these errors. Spark 3.5 does not print it, but names the setting.
_BAD_VALUE = r"\[[A-Z_.]+\] [^\n]*?(?= SQLSTATE: 22|If necessary set \Wspark.sql.ansi)"
BROADCAST_WAY_OUT = "use --strategy rank (or auto), which holds neither table in memory"


def find_session(options: Options, values: Sequence[Any], stack: ExitStack) -> SparkSession:
    spark = _existing_session(options, values)
    if spark is None:
        spark = _start(options)
        if options.is_command:
            stack.callback(_quietly, spark.stop)
    elif not options.is_command:
        _adopt_callers_properties(spark)
    if pyspark.__version__.startswith("3.") and context_of(spark):
        # Its Columns take their ANSI mode from the session that is active in the thread that builds them.
        spark._jvm.SparkSession.setActiveSession(spark._jsparkSession)  # type: ignore[union-attr]
    return spark


def require_working_arrow(spark: SparkSession) -> None:
    """Before any work, since a lazy answer would fail only when it is used."""
    if pyspark.__version__.startswith("3."):
        java = 0.0
        with suppress(Exception):  # Connect has no JVM to ask, and a workspace may forbid it
            java = float(spark._jvm.System.getProperty("java.specification.version"))  # type: ignore[union-attr]
        if java >= 21:
            raise EngineError("the Arrow of Spark 3.5 does not run on Java 21; use Java 17, or Spark 4")


def _existing_session(options: Options, values: Sequence[Any]) -> SparkSession | None:
    frames = [value for value in values if library_of(value) == "pyspark"]
    for frame in frames:
        if not hasattr(type(frame), "mapInArrow") or frame.isStreaming:
            raise InputError(f"a Spark table must be a batch DataFrame; this {type(frame).__name__} is not")
    sessions: list[SparkSession] = [frame.sparkSession for frame in frames]
    sessions += [] if options.engine is None or isinstance(options.engine, str) else [options.engine]
    if sessions:
        return sessions[0]
    if options.address:
        return None
    with suppress(PySparkException):
        SparkSession.active()  # here first, where the caller can leave a JVM that does not answer
    with suppress(PySparkException):
        return current_guard().on_callers_thread(SparkSession.active)
    return None


def _adopt_callers_properties(spark: SparkSession) -> None:
    """Spark keeps the job group, the scheduler pool and the tags by thread, and a count has its own."""

    def inherit() -> Callable[[], None]:
        if not (pyspark.__version__.startswith("3.") and context_of(spark)):
            return inheritable_thread_target(spark)(lambda: None)  # type: ignore[no-any-return]
        return inheritable_thread_target(lambda: None)  # Spark 3.5 keeps all of it in the thread's properties

    with suppress(Exception):  # a workspace may forbid it
        # Here first, where the caller can leave a JVM that does not answer.
        setting(spark, "spark.master", "")
        current_guard().on_callers_thread(inherit)()


def _quietly(clean_up: Callable[..., object], *arguments: object) -> None:
    """The session may be what failed, or have been stopped since."""
    with suppress(Exception):
        clean_up(*arguments)


def _start(options: Options) -> SparkSession:
    builder, address = SparkSession.builder.appName("joincount"), options.address or ""
    is_submitted = "PYSPARK_GATEWAY_PORT" in os.environ  # spark-submit has already said where and how
    is_local = False
    if address.startswith("sc://"):
        builder = SparkSession.builder.remote(address)
    elif not is_submitted and "SPARK_REMOTE" not in os.environ:
        home = os.environ.get("JAVA_HOME")
        if not shutil.which(os.path.join(home, "bin", "java") if home else "java"):
            raise EngineError(
                "Spark needs Java 17 or 21: install it (apt install default-jre-headless) or set JAVA_HOME"
            )
        builder = builder.master(address or f"local[{options.threads or resources.usable_cores()}]")
        builder = builder.config("spark.ui.showConsoleProgress", "false")
        builder = builder.config("spark.driver.extraJavaOptions", f"-Dlog4j2.configurationFile={_QUIET_LOG}")
        is_local = address.startswith("local") or not address
        if is_local:
            os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
            os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
            builder = builder.config("spark.driver.host", "127.0.0.1").config("spark.ui.enabled", "false")
            builder = builder.config("spark.driver.memory", "2g")
    try:
        # Spark's Python workers print tracebacks through the JVM when it is stopped under them.
        with quiet_children() if options.is_command and is_local else nullcontext():
            return builder.getOrCreate()
    except Exception as error:
        hint = (
            "Spark Connect needs pip install 'pyspark[connect]'"
            if "sc://" in address
            else "it needs Java 17 or 21"
        )
        where = f" at {without_secrets(address).partition(';')[0]}" if address else ""
        raise EngineError(f"Spark did not start{where} ({type(error).__name__}); {hint}") from None


def context_of(spark: SparkSession) -> "SparkContext | None":
    """None on Connect, and where a workspace forbids it."""
    with suppress(Exception):
        return spark.sparkContext
    return None


def setting(spark: SparkSession, name: str, default: str) -> str:
    with suppress(Exception):  # a serverless workspace refuses to tell most settings
        return str(spark.conf.get(name) or default)
    return default


def is_cluster_mode(spark: SparkSession) -> bool:
    """Then the driver runs on a machine of the cluster's choosing, whose disk the user never sees."""
    return context_of(spark) is not None and setting(spark, "spark.submit.deployMode", "client") == "cluster"


def semantics_of(spark: SparkSession) -> Semantics:
    """A session that will not tell its settings still shows them in what it computes."""
    zone = (
        setting(spark, "spark.sql.session.timeZone", "")
        or spark.sql("select current_timezone()").collect()[0][0]
    )
    if ansi := setting(spark, "spark.sql.ansi.enabled", ""):
        is_ansi = ansi.lower() == "true"
    else:
        is_ansi = spark.sql("select 1 + float(1)").schema[0].dataType.typeName() == "double"
    return Semantics(None if zone in NAMES_OF_UTC else zone, is_ansi)


def parallelism_of(spark: SparkSession) -> int:
    """A cluster that grows on demand may be idle now, so there the width of its shuffles counts."""
    context = context_of(spark)
    if context and setting(spark, "spark.dynamicAllocation.enabled", "false").lower() != "true":
        return int(context.defaultParallelism)
    if threads := re.match(r"local(?:$|\[(\d+|\*))", setting(spark, "spark.master", "")):
        return resources.usable_cores() if threads[1] == "*" else int(threads[1] or 1)
    width = setting(spark, "spark.sql.shuffle.partitions", "")
    return int(width) if width.isdecimal() else _USUAL_WIDTH


@contextmanager
def jobs(spark: SparkSession, run: Run, description: str) -> Iterator[None]:
    """Jobs in the block carry the description, stop with the run, and fail with a short message."""
    tag, context = f"joincount-{uuid.uuid4().hex}", context_of(spark)
    # A classic session knows its tags only in the thread that added them; its context knows them in any.
    add, remove, interrupt = (
        (context.addJobTag, context.removeJobTag, context.cancelJobsWithTag)
        if context
        else (spark.addTag, spark.removeTag, spark.interruptTag)
    )

    def watch() -> None:
        with suppress(Exception):
            if run.is_stopped:
                interrupt(tag)
            elif context and run.current == "scan+count":
                _show_progress(context.statusTracker(), run, stages)

    stages: set[int] = set()
    run.check()
    with ExitStack() as stack:
        try:
            add(tag)
            stack.callback(_quietly, remove, tag)
            if context:
                earlier = context.getLocalProperty("spark.job.description")
                stack.callback(_quietly, context.setJobDescription, earlier)
                context.setJobDescription(f"joincount: {description}")
            with run.watching(watch, 0.25):
                yield
        except (JoinCountError, BrokenPipeError):
            raise
        except Exception as error:
            run.check()
            raise _short(error) from error
        except BaseException:
            _quietly(interrupt, tag)
            raise


@contextmanager
def unweighed_batches(spark: SparkSession) -> Iterator[int]:
    """Spark weighs an Arrow batch after every row that it adds, which costs more than the row.

    A property of this thread's jobs, not of the session, turns that off. Then rows must be small: this
    yields the bytes that one may have, or 0 if nothing was changed.
    """
    context = context_of(spark)
    rows = int(setting(spark, "spark.sql.execution.arrow.maxRecordsPerBatch", "0"))
    if not context or not 0 < rows <= 1 << 15:
        yield 0
        return
    earlier = context.getLocalProperty(_BATCH_BYTES)
    context.setLocalProperty(_BATCH_BYTES, str(2**31 - 1))
    try:
        yield (80 << 20) // rows
    finally:
        _quietly(context.setLocalProperty, _BATCH_BYTES, earlier)


def _show_progress(tracker: "StatusTracker", run: Run, stages: set[int]) -> None:
    stages.update(tracker.getActiveStageIds())
    known = [stage for stage in map(tracker.getStageInfo, stages) if stage]
    run.steps = sum(stage.numTasks for stage in known) * (1.3 if len(known) < 2 else 1)
    run.done = sum(stage.numCompletedTasks for stage in known)


def _short(error: Exception) -> JoinCountError:
    text = str(error)
    if found := re.findall(r"(?ms)^joincount\.(\w+Error): (.*?)(?=\n\n|\n\s+(?:at |SQLSTATE)|\s*\Z)", text):
        kind, message = found[-1]
        return InputError(message) if kind == "InputError" else EngineError(message)
    if found := re.findall(_BAD_VALUE, text):
        return InputError(f"Spark cannot evaluate an expression: {found[-1].strip()}")
    if any(failure in text for failure in _BROADCAST_FAILURES):
        return InputError(f"the smaller table is too large to broadcast; {BROADCAST_WAY_OUT}")
    if missing := re.search(r"No module named '(numpy|pyarrow|pandas)'", text):
        return EngineError(f"the executors' Python lacks {missing[1]}; install it, or set PYSPARK_PYTHON")
    if scheme := re.search(r'No FileSystem for scheme:? "?([\w+.-]+)', text):
        return InputError(f"this Spark has no file system for {scheme[1]}: paths; add its connector's jar")
    lines = [line.strip(" :") for line in text.splitlines() if line.strip()] or [type(error).__name__]
    causes = [line for line in lines if re.match(r"(Caused by: )?[\w.]+(Error|Exception): ", line)]
    cause = (causes[-1] if causes else lines[0])[:400]
    if file := re.search(r"FAILED_READ_FILE[\w.]*\] Encountered error while reading file (\S+)\.", text):
        label = without_secrets(unquote(file[1]))
        return InputError(f"{label} is truncated, damaged or gone, or Spark cannot reach it ({cause})")
    return EngineError(f"Spark failed: {cause}")
