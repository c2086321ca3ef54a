import pytest

from dstreams.dashboard.servers import Servers


@pytest.fixture(autouse=True)
def the_dashboard_of_a_failed_job_is_closed(nothing_is_left_running):
    yield
    if Servers.current:
        Servers.current.close()
