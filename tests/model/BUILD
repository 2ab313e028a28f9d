load("//bazel:defs.bzl", "vapi_device_test")

vapi_device_test(
    name = "model",
    size = "medium",
    srcs = glob([
        "*.cc",
        "*.h",
    ]),
    deps = [
        "//tests/support",
        "//vapi:entry_points",
    ],
)
