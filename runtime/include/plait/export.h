#pragma once

/* Marks what the shared library exports. */
#define PLAIT_API __attribute__((visibility("default")))
