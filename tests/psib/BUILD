load("//bazel:defs.bzl", "MODELS", "vapi_binary", "vapi_command_test")

vapi_binary(
    name = "stream",
    testonly = True,
    srcs = [
        "psib.c",
        "psib.h",
        "stream.c",
    ],
    copts = ["-std=gnu89"],
    deps = [
        "//vapi:entry_points",
        "//vapi/names",
    ],
)

[vapi_command_test(
    name = "{}_{}_test".format(form, messages),
    args = [
        form,
        messages,
    ],
    command = ":stream",
    devices = devices,
) for form in [
    "send",
    "rdma",
] for messages, devices in [
    (
        "1000000",
        ["softhca"],
    ),
    ("100000", MODELS),
    (
        "5000",
        ["rxe"],
    ),
]]
