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
    ],
)
def test_includes_point_down(file, header, allowed):
    findings = layers.check(Path(file), f"#pragma once\n#include {header}\n")
    assert [line for line, _ in findings] == ([] if allowed else [2])
