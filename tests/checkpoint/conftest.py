import pytest
from support.s3 import serving


@pytest.fixture(scope="session")
def s3_server():
    with serving() as server:
        yield server


@pytest.fixture
def s3(s3_server):
    s3_server.use_new_bucket()
    yield s3_server
    s3_server.client.close()
