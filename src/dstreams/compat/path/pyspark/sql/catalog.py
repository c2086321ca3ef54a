from . import Catalog

__all__ = ["Catalog"]
