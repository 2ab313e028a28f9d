load("//bazel:defs.bzl", "vapi_command_test", "vapi_device_test")

vapi_device_test(
    name = "habits",
    size = "medium",
    srcs = [
        "known_programs_test.cc",
        "setup_test.cc",
        "traffic_test.cc",
    ],
    deps = [
        "//tests/support",
        "//vapi:entry_points",
    ],
)

# The sanitizers have their own free and munmap.
vapi_device_test(
    name = "allocator_hook_test",
    srcs = ["allocator_hook_test.cc"],
    tags = ["no-sanitizer"],
    deps = [
        "//tests/support",
        "//vapi:entry_points",
    ],
)

vapi_command_test(
    name = "building_test",
    args = ["$(rootpath //packaging:tarball)"],
    command = "building_test.sh",
    data = ["//packaging:tarball"],
    env = {"VAPI_DEVICE": "softhca0"},
    tags = ["no-sanitizer"],
)
