"""`plait conform` on the sample plugin: sound, and with each fault that its name can plant."""

import re
import subprocess
from xml.etree import ElementTree

import pytest

PRODUCT = "matmul/weights_33x97/f32"
# Three cases that the sample declines, and then four that it takes.
PRODUCTS = f"{PRODUCT},weights_64x64,weights_1100x50,other_ranks,erf/lengths/f"
ALONE = r"alone at [^:]*: "
WOVEN = r"woven with other requests: the request with [^:]* is not as it was alone: "

# The fault, a case that shows it, and the reason.
FAULTS = [
    ("shared_params", PRODUCT, "while other streams run other shapes: "),
    ("overrun", PRODUCT, ALONE + "it wrote past the end of output 0"),
    ("broadcast", "add/broadcast/f32", ALONE + r"output 'y': element \d+ is"),
    ("broadcast", "add/rows_and_columns/f32", ALONE + r"output 'y': element \d+ is"),
    ("hang", PRODUCT, ALONE + "it hung"),
    ("silent", PRODUCT, WOVEN + "device 'silent' gave the request no status"),
    ("neighbours", PRODUCT, WOVEN + r"output 'y': element \d+ is"),
    ("own_memory_overrun", PRODUCT, ALONE + "it wrote past the end of output 0"),
    ("underrun", PRODUCT, ALONE + "it wrote before the start of output 0"),
    ("scribble", PRODUCT, ALONE + "it wrote to input 0"),
    ("borrower", PRODUCT, ALONE + "output 'y': element 0 is -?nan"),
    ("crash", PRODUCT, ALONE + "it crashed: Segmentation fault"),
    ("quit", PRODUCT, ALONE + "it ended the process with status 0"),
    ("fickle", PRODUCT, "on compiling: <not>"),
    ("cancel_all", PRODUCT, "when one request of a group is cancelled: .* it stopped"),
    ("teardown", PRODUCT, "while another model is compiled, restored and dropped: .* it stopped"),
]


def results(file):
    """From JUnit's XML: the names of the cases by their result, which match its totals."""
    suite = ElementTree.parse(file).find("testsuite")
    found = {kind: [] for kind in ("passed", "failure", "error", "skipped")}
    for case in suite:
        found[case[0].tag if len(case) else "passed"].append(case.get("name"))
    totals = [int(suite.get(name)) for name in ("tests", "failures", "errors", "skipped")]
    assert totals == [len(suite), *map(len, list(found.values())[1:])]
    return found


@pytest.mark.parametrize(("fault", "case", "reason"), FAULTS, ids=[row[0] for row in FAULTS])
def test_a_fault_is_found_for_the_right_reason(plugins, fault, case, reason):
    timeout = ["--timeout", 2] if fault == "hang" else []
    report = plugins.conform(fault, "--filter", case, "--junit", "r.xml", *timeout, status=1).stdout
    assert re.match(f"wrong: {case} {reason}", report), report
    assert report.endswith(f"{fault}: 0 passed, 0 declined, 1 wrong\n")
    assert results(plugins.folder / "r.xml")["failure"] == [case]


@pytest.mark.parametrize("name", ["sample", "own_memory"])
def test_the_plugin_passes_without_a_fault(plugins, name):
    result = plugins.conform(name, "--filter", f"{PRODUCTS},add/,bias_relu")
    assert re.search(rf"^{name}: 7 passed, \d+ declined, 0 wrong$", result.stdout, re.MULTILINE)
    assert "declined: all of erf scatter\n" in result.stdout
    assert "declined: add/broadcast for i64\n" in result.stdout
    assert result.stderr == ""


@pytest.mark.parametrize("rest", ["sofmtax", ""])
def test_every_part_of_a_filter_must_name_a_case(plugins, rest):
    errors = plugins.conform("sample", "--filter", f"{PRODUCT},{rest}", status=1).stderr
    assert f"'{rest}' names no case" in errors


def test_a_device_with_one_kernel_passes_the_whole_suite(plugins):
    report = plugins.conform("only_matmul", "--junit", "r.xml").stdout
    found = results(plugins.folder / "r.xml")
    assert PRODUCT in found["passed"]
    assert "add/broadcast/f32" in found["skipped"]
    assert all(name.startswith("matmul/") for name in found["passed"])
    assert "declined in part: matmul/bias_relu_residual for f32\n" in report


def test_a_device_that_declines_everything_does_not_pass(plugins):
    result = plugins.conform("idle", "--filter", "matmul/", "--junit", "r.xml", status=1)
    assert "took no case" in result.stderr
    assert results(plugins.folder / "r.xml")["failure"] == ["device/claim"]


def test_the_printed_command_repeats_that_failure_alone(plugins):
    report = plugins.conform("broadcast", "--filter", "add/", "--seed", 7, status=1).stdout
    failure, command = re.match(r"(.*)\n  to repeat: (.*)\n", report).groups()
    again = subprocess.run(command, shell=True, capture_output=True, text=True)
    assert again.stdout.splitlines()[::2] == [failure, "broadcast: 0 passed, 0 declined, 1 wrong"]


def test_a_whole_name_selects_only_that_case(plugins):
    # It is part of "less_equal/lengths/f32" too.
    report = plugins.plait("conform", "-d", "reference", "--filter", "equal/lengths/f32").stdout
    assert report == "reference: 1 passed, 0 declined, 0 wrong\n"


def test_the_cases_after_a_crash_still_run(plugins):
    report = plugins.conform("crash", "--filter", PRODUCTS, status=1).stdout
    assert report.count("it crashed") == 4
    assert report.endswith("crash: 0 passed, 3 declined, 4 wrong\n")


def test_a_device_that_keeps_hanging_is_given_up(plugins):
    options = ["--filter", PRODUCTS, "--timeout", 1, "--junit", "r.xml"]
    report = plugins.conform("hang", *options, status=1).stdout
    assert report.endswith("3 wrong, 1 not run since the device hung 3 times\n")
    assert len(results(plugins.folder / "r.xml")["error"]) == 1


@pytest.mark.parametrize(
    ("name", "line", "others"),
    [
        ("crash_on_opening", "device/open on opening the device: it crashed", "error"),
        ("crash_on_closing", "device/close on closing the device: it crashed", "passed"),
    ],
)
def test_a_crash_outside_any_case_is_named(plugins, name, line, others):
    report = plugins.conform(name, "--filter", PRODUCT, "--junit", "r.xml", status=1).stdout
    assert report.startswith(f"wrong: {line}")
    found = results(plugins.folder / "r.xml")
    assert (found["failure"], found[others]) == ([line.split()[0]], [PRODUCT])


@pytest.mark.parametrize("file", ["no/such/folder.xml", "/dev/full"])
def test_a_report_that_cannot_be_written_is_an_error(plugins, file):
    result = plugins.conform("sample", "--filter", PRODUCT, "--junit", file, status=1)
    assert f"cannot write {file}" in result.stderr
