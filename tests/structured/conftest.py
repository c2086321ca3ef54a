import pytest

from dstreams.sql.session import SparkSession


@pytest.fixture
def spark(inline):
    return SparkSession(inline, options={"spark.sql.session.timeZone": "UTC"})


@pytest.fixture
def drain(tmp_path):
    """Runs a writer over the input that exists, always with the same checkpoint."""

    def run(writer, name="checkpoint"):
        writer = writer.option("checkpointLocation", str(tmp_path / name))
        query = writer.trigger(availableNow=True).start()
        query.awaitTermination()
        return query

    return run


@pytest.fixture
def inbox(tmp_path):
    (folder := tmp_path / "in").mkdir()
    return folder
