"""A job with its dashboard on a free port, and a client of that."""

import contextlib
import json
from http.client import HTTPConnection
from urllib.parse import urlsplit

from prometheus_client.parser import text_string_to_metric_families
from support.streams import Job

from dstreams import SparkConf, SparkContext


def fetch(url, method="GET", host=None):
    parts = urlsplit(url)
    with contextlib.closing(HTTPConnection(parts.netloc, timeout=30)) as connection:
        connection.request(method, parts.path, headers={} if host is None else {"Host": host})
        response = connection.getresponse()
        response.text = response.read().decode()
        return response


class Watched(Job):
    def __init__(self, master="inline", name="job", settings=()):
        conf = SparkConf().set("dstreams.ui.port", 0).setAll(dict(settings).items())
        self.sc = SparkContext(master, name, conf=conf)
        super().__init__(self.sc)

    def __exit__(self, *exception):
        self.ssc.stop()

    def get(self, path, **options):
        return fetch(self.ssc.uiWebUrl + path, **options)

    def view(self):
        return json.loads(self.get("/api/job").text)

    def batch(self, number):
        return json.loads(self.get(f"/api/batches/{number}").text)

    def diagnosis(self):
        return self.view()["diagnosis"]

    def metrics(self):
        """By name without its prefix, or by that and the values of the labels."""
        families = text_string_to_metric_families(self.get("/metrics").text)
        found = {}
        for name, labels, value, *_ in (sample for family in families for sample in family.samples):
            name = name.removeprefix("dstreams_")
            found[(name, *labels.values()) if labels else name] = value
        return found
