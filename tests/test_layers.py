"""`lint-imports` checks the order of the packages. This checks the modules inside them."""

import graphlib

import grimp


def test_no_modules_import_each_other_even_inside_a_function():
    graph = grimp.build_graph("dstreams", exclude_type_checking_imports=True, cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) == len(graph.modules)
