"""Why a local Spark did not start, read from what Java and Ivy printed. Ivy fetches Delta's JARs for Spark."""

import re

# Spark 3.5 also takes Java 8 and 11, which nobody should now be told to install.
_JAVA_FOR_SPARK = {"3.5": "17", "4.0": "17 or 21", "4.1": "17 or 21"}
_JAVA_FOR_NEWEST_SPARK = "17, 21 or 25"


def needs_java(spark_release: str) -> str:
    return f"Spark {spark_release} needs Java {_JAVA_FOR_SPARK.get(spark_release, _JAVA_FOR_NEWEST_SPARK)}"


def why_not_started(output: str, spark_release: str) -> str:
    if "UnsupportedClassVersionError" in output or "getSubject is" in output:
        return f"{needs_java(spark_release)}, and this is another version. Point JAVA_HOME at one that fits."
    reasons = (line for line in output.splitlines() if "Exception" in line or "Error" in line)
    return _why_no_jars(output) or f"Spark did not start: {next(reasons, output.strip()[-400:])}"


def _why_no_jars(output: str) -> str | None:
    def first(pattern: str) -> str:
        found = re.search(pattern, output)
        return found[1].strip() if found else ""

    cache = first(r"Ivy Default Cache set to: (.*)")
    if cache and (why := first(rf"FileNotFoundException: {re.escape(cache)}.* \((.*)\)")):
        return f"Spark cannot keep its JARs in {cache}: {why}. Name another folder with --conf spark.jars.ivy=FOLDER."
    if not (package := re.sub("[#;]", ":", first(r"(?:unresolved dependency|download failed): ([^:!\s]+)"))):
        return None
    mirror = "name a mirror with --conf spark.jars.repositories=URL"
    if why := first(r"(Server access error at url .*|Host \S+ not found)"):
        return f"The JARs of {package} could not be downloaded: {why}. A first run needs Maven Central; or {mirror}."
    if why := first(r"\[(?:FAILED|NOT FOUND) *\] (.*?)(?: \(\d+ms\))?\n"):
        return (
            f"The download of {package} failed: {why.rstrip('.')}. If it fails again, an earlier download has left "
            f"{cache} damaged, so delete that folder."
        )
    return f"No repository gave Spark the package {package}. Check its name and version, or {mirror}."
