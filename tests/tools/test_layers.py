import ast
import graphlib
from pathlib import Path

import pytest

from tools.linting import layers


@pytest.mark.parametrize(
    ("file", "header", "allowed"),
    [
        ("runtime/api/core.cpp", '"plait/plugin.h"', True),
        ("runtime/api/core.cpp", '"plait/core.h"', True),
        ("plugins/cpu/plugin.cpp", '"graph/ir/graph.h"', True),
        ("graph/ir/graph.cpp", "<sys/mman.h>", True),
        ("tests/graph/graph_test.cpp", '"runtime/hub/hub.h"', True),
        ("graph/ir/graph.cpp", '"kernels/cpu/matmul.h"', False),
        ("plugins/cpu/plugin.cpp", '"plait/plugin.h"', True),
        ("kernels/cpu/matmul.cpp", '"plait/plugin.h"', False),
        ("plugins/cpu/plugin.cpp", '"runtime/schedule/job.h"', False),
        ("plugins/cpu/plugin.cpp", "<plait/tensor.h>", False),
        ("runtime/api/core.cpp", '"tests/runtime/models.h"', False),
        ("graph/ir/graph.cpp", '"../../runtime/schedule/job.h"', False),
        ("base/file.cpp", '"graph/ir/dtype.h"', False),
        ("runtime/schedule/job.cpp", '"runtime/execute/work.h"', True),
        ("runtime/execute/runner.cpp", '"runtime/schedule/job.h"', False),
        ("runtime/server/service.cpp", '"plait/model.h"', True),
        ("runtime/server/service.cpp", '"runtime/hub/hub.h"', True),
        ("runtime/server/service.cpp", '"runtime/schedule/job.h"', False),
    ],
)
def test_includes_point_down(file, header, allowed):
    findings = layers.check(Path(file), f"#pragma once\n#include {header}\n")
    assert [line for line, _ in findings] == ([] if allowed else [2])


def test_a_new_folder_of_the_runtime_needs_a_layer():
    assert layers.check(Path("runtime/new/thing.cpp"), "")


def test_the_python_package_has_no_import_cycle():
    root = Path(__file__).parents[2] / "runtime/python"
    imports = {}
    for file in (root / "plait").rglob("*.py"):
        module = ".".join(file.relative_to(root).with_suffix("").parts)
        statements = [n for n in ast.walk(ast.parse(file.read_text())) if type(n) is ast.ImportFrom]
        imports[module] = {n.module for n in statements} | {
            f"{n.module}.{name.name}" for n in statements for name in n.names
        }
    order = list(graphlib.TopologicalSorter(imports).static_order())
    assert order.index("plait._model") < order.index("plait._core")
