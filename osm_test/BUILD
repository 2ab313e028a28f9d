load("//bazel:defs.bzl", "DEVICES", "vapi_binary", "vapi_command_test")

vapi_binary(
    name = "driver",
    testonly = True,
    srcs = ["driver.c"],
    deps = [
        "//packaging:vapi",
        "@opensm//:regular_qp",
    ],
)

vapi_command_test(
    name = "osm_test",
    command = ":driver",
    devices = DEVICES,
)
