load("//bazel:defs.bzl", "vapi_command_test", "vapi_test")

vapi_command_test(
    name = "headers_test",
    command = "headers_test.sh",
    data = ["//vapi/include:headers"],
    tags = ["no-sanitizer"],
)

vapi_test(
    name = "macros_test",
    srcs = ["macros_test.cc"],
    deps = ["//vapi/include"],
)

vapi_command_test(
    name = "layout_test",
    args = ["$(rootpath //packaging:prefix)"],
    command = "layout_test.sh",
    data = glob(["*.tsv"]) + ["//packaging:prefix"],
    tags = ["no-sanitizer"],
)

vapi_command_test(
    name = "relink_test",
    args = ["$(rootpath //packaging:prefix)"],
    command = "relink_test.sh",
    data = [
        "old_object.c",
        "//packaging:prefix",
    ],
    env = {"VAPI_DEVICE": "softhca0"},
    tags = ["no-sanitizer"],
)
