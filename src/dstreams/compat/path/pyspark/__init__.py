"""dstreams, under PySpark's names."""

import sys

from dstreams.compat.modules import become_pyspark

become_pyspark(sys.modules[__name__])
