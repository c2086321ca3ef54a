import pytest

from dstreams.monitoring.web.servers import Servers


@pytest.fixture(autouse=True)
def the_dashboard_of_a_failed_job_is_closed(nothing_is_left_running):
    yield
    if Servers.current:
        Servers.current.close()
