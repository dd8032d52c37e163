plait_plugin(reference SOURCES plugin.cpp LINKS plait_sdk)
