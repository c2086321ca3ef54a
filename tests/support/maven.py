"""Finds the jars of a Java server, and downloads those that Maven does not have yet."""

import shutil
import subprocess
import tempfile

from support.servers import missing

_GOAL = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:build-classpath"


def class_path(pom):
    if not (shutil.which("java") and shutil.which("mvn")):
        missing("Java 17 and Maven are not installed. Debian's packages are default-jdk and maven.")
    with tempfile.NamedTemporaryFile("r") as output:
        command = ["mvn", "-q", "-B", "-f", pom, _GOAL, f"-Dmdep.outputFile={output.name}"]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode:
            missing(f"Maven cannot resolve {pom}: {done.stdout[:500]}")
        return output.read()
