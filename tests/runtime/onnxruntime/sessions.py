"""Sessions of ONNX Runtime with and without the provider."""

import onnxruntime

import plait.onnxruntime

NAME = "PlaitExecutionProvider"
CPU = "CPUExecutionProvider"


def with_plait(model, settings=None, **options):
    if all(device.ep_name != NAME for device in onnxruntime.get_ep_devices()):
        onnxruntime.register_execution_provider_library(NAME, plait.onnxruntime.library_path())
    settings = settings or onnxruntime.SessionOptions()
    # The provider warns through the default logger, which other tests silence.
    onnxruntime.set_default_logger_severity(2)
    settings.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    providers = [(NAME, options), CPU]
    return onnxruntime.InferenceSession(model, settings, providers, enable_fallback=0)


def plain(model):
    settings = onnxruntime.SessionOptions()
    settings.log_severity_level = 3
    return onnxruntime.InferenceSession(model, settings, [CPU])


def placement(session):
    """The operators of each of Plait's partitions, and those that are left."""
    parts = session.get_provider_graph_assignment_info()
    types = [(part.ep_name, sorted(node.op_type for node in part.get_nodes())) for part in parts]
    left = sorted(each for name, listed in types if name != NAME for each in listed)
    return [listed for name, listed in types if name == NAME], left
