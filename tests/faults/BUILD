load("//bazel:defs.bzl", "vapi_binary", "vapi_command_test", "vapi_device_test", "vapi_library")

vapi_library(
    name = "process",
    testonly = True,
    srcs = ["process.cc"],
    hdrs = ["process.h"],
    deps = ["//tests/support:peer"],
)

vapi_library(
    name = "conversation",
    testonly = True,
    srcs = ["conversation.cc"],
    hdrs = ["conversation.h"],
    deps = [
        ":process",
        "//tests/support",
    ],
)

# Optimised, to look at a message as soon after its arrival as a real program does.
vapi_library(
    name = "flags",
    testonly = True,
    srcs = ["flags_test.cc"],
    copts = ["-O2"],
    deps = [":conversation"],
    alwayslink = True,
)

vapi_binary(
    name = "faults",
    testonly = True,
    srcs = [
        "bad_arguments_test.cc",
        "dying_peers_test.cc",
        "hosts_test.cc",
        "interrupted_test.cc",
        "main.cc",
        "own_memory_test.cc",
        "soak_test.cc",
        "threads_test.cc",
    ],
    linkopts = ["-Wl,--wrap=sendmsg,--wrap=recvmsg"],
    deps = [
        ":conversation",
        ":flags",
        "//vapi:entry_points",
    ],
)

vapi_device_test(
    name = "steady_state_test",
    srcs = ["steady_state_test.cc"],
    devices = ["softhca"],
    tags = ["no-sanitizer"],
    deps = [
        ":process",
        "//tests/support",
        "//vapi:entry_points",
    ],
)

EMBEDDED = [("VAPI_DEVICE", "softhca0")]

# The ways in which the embedded device reaches a peer's memory.
PATHS = {
    "shared_pages": {},
    "kernel_copy": {"SOFTHCA_SHARED_PAGES": "0"},
    "proc_mem": {
        "SOFTHCA_SHARED_PAGES": "0",
        "TEST_REFUSE_PROCESS_VM": "1",
    },
}

# Under a sanitizer no page is shared, and TSan sees no difference between the other two.
PATH_TAGS = {
    "shared_pages": ["no-sanitizer"],
    "proc_mem": ["no-tsan"],
}

[vapi_command_test(
    name = "{}_test_{}".format(name, path),
    size = "medium",
    args = ["--gtest_filter=" + suites],
    command = ":faults",
    env = dict(EMBEDDED + env.items()),
    tags = tags + PATH_TAGS.get(path, []),
) for name, suites, tags in [
    (
        "dying_peers",
        "DyingPeers.*",
        ["cpu:2"],
    ),
    (
        "flags",
        "Flags.*",
        ["no-tsan"],
    ),
    ("own_memory", "OwnMemory.*", []),
] for path, env in PATHS.items()]

[vapi_command_test(
    name = name + "_test",
    args = ["--gtest_filter=" + suites],
    command = ":faults",
    env = dict(EMBEDDED + env.items()),
    tags = tags,
) for name, suites, env, tags in [
    ("bad_arguments", "BadArguments.*", {}, []),
    # The sandbox knows one user only, and TSan's own thread rules out a user namespace.
    (
        "hosts",
        "Hosts.*",
        {},
        [
            "no-sandbox",
            "no-tsan",
        ],
    ),
    (
        "interrupted",
        "Interrupted.*",
        {},
        ["no-sanitizer"],
    ),
    (
        "jemalloc",
        "OwnMemory.*",
        {"LD_PRELOAD": "libjemalloc.so.2"},
        ["no-sanitizer"],
    ),
    (
        "soak",
        "Soak.*",
        {},
        ["no-sanitizer"],
    ),
    ("threads", "Threads*:Exit.*", {}, []),
]]

vapi_command_test(
    name = "kernel_test",
    size = "medium",
    args = ["$(rootpath :faults)"],
    command = "in_guest.sh",
    data = [":faults"],
    devices = ["rxe"],
)

vapi_device_test(
    name = "running_out_test",
    size = "medium",
    srcs = ["running_out_test.cc"],
    devices = ["softhca"],
    linkopts = ["-Wl,--wrap=_ZN13verbs_backend6api_ofERKNS_10PortChoiceE"],
    deps = [
        ":process",
        "//tests/support",
        "//vapi:entry_points",
        "//verbs_backend/port",
    ],
)

vapi_device_test(
    name = "asan_program_test",
    srcs = ["checked_program_test.cc"],
    copts = ["-fsanitize=address"],
    devices = ["softhca"],
    linkopts = ["-fsanitize=address"],
    tags = ["no-sanitizer"],
    deps = [
        ":conversation",
        "//packaging:vapi",
    ],
)

vapi_binary(
    name = "plain_program",
    testonly = True,
    srcs = ["checked_program_test.cc"],
    deps = [
        ":conversation",
        "//packaging:vapi",
        "@system//:gmock_main",
    ],
)

vapi_command_test(
    name = "valgrind_test",
    args = ["$(rootpath :plain_program)"],
    command = "under_valgrind.sh",
    data = [
        "valgrind.supp",
        ":plain_program",
    ],
    env = dict(EMBEDDED),
    tags = ["no-sanitizer"],
)

vapi_device_test(
    name = "unloading_test",
    srcs = ["unloading_test.cc"],
    data = [
        "//packaging:lib/libvapi.so",
        "//packaging:shared_libraries",
    ],
    devices = ["softhca"],
    env = {"LIBVAPI": "$(rootpath //packaging:lib/libvapi.so)"},
    tags = ["no-sanitizer"],
    deps = [":process"],
)
