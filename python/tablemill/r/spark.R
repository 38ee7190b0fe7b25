# SparkR: one JVM for the run, from the `pyspark` package's jars, and a session for each step.

spark <- new.env()

start_spark <- function(conf) {
  settings <- eval(parse(text = Sys.getenv("TABLEMILL_SPARK")), baseenv())
  if (is.null(spark$root)) spark$root <- launch_spark(settings)
  session <- SparkR::sparkR.callJMethod(spark$root, "newSession")
  for (key in setdiff(names(conf), names(settings$conf))) {
    SparkR::sparkR.callJMethod(SparkR::sparkR.callJMethod(session, "conf"), "set", key, conf[[key]])
  }
  use_spark_session(session)
}

use_spark_session <- function(session) {
  assign(".sparkRsession", session, envir = utils::getFromNamespace(".sparkREnv", "SparkR"))
  spark$session <- session
}

launch_spark <- function(settings) {
  if (!is.null(settings$remote)) refuse("SparkR cannot use `[spark] remote`", "write this step in Python or SQL, or take its input as `arrow`")
  home <- Sys.getenv("SPARK_HOME")
  if (!nzchar(home)) refuse("SparkR needs Spark", "install it: `pip install 'tablemill[spark]'`")
  if (!nzchar(Sys.which("java")) && !nzchar(Sys.getenv("JAVA_HOME"))) {
    refuse("Spark needs Java, and there is no `java` on the PATH", "install Java 17 or later: `apt-get install default-jre-headless`")
  }
  if (!requireNamespace("SparkR", quietly = TRUE)) refuse("the R package `SparkR` is not installed", "install it: `conda install -c conda-forge r-sparkr`")
  properties <- c(log4j2.configurationFile = file.path(dirname(worker$home), "_spark", "log4j2.properties"), java.io.tmpdir = tempdir())
  options <- c(sprintf('"-D%s=%s"', names(properties), properties), "-XX:-UsePerfData", Sys.getenv("JAVA_TOOL_OPTIONS"))
  Sys.setenv(SPARK_LOCAL_IP = "127.0.0.1", JAVA_TOOL_OPTIONS = paste(options, collapse = " "))
  # It announces how it starts, and warns that it is deprecated.
  utils::capture.output(session <- suppressWarnings(suppressMessages(
    SparkR::sparkR.session(settings$conf$spark.master, "tablemill", home, settings$conf, enableHiveSupport = FALSE)
  )))
  session
}

spark_has_died <- function() {
  !is.null(spark$root) && inherits(try(SparkR::sparkR.callJMethod(spark$root, "version"), silent = TRUE), "try-error")
}

read_spark <- function(handed) {
  SparkR::read.parquet(paste0("file:", gsub("([][\\\\*?{}])", "\\\\\\1", unlist(handed$files))))
}

write_spark <- function(frame, folder) {
  if (!length(SparkR::columns(frame)) && !SparkR::count(frame)) return(NO_COLUMNS)
  SparkR::write.parquet(frame, paste0("file:", folder, "/spark"))
  list(shape = "table", files = as.list(list.files(file.path(folder, "spark"), "\\.parquet$", full.names = TRUE)))
}
