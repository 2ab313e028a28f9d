load("@rules_cc//cc:defs.bzl", "cc_binary")
load("//bazel:defs.bzl", "DEVICES", "MODELS", "vapi_command_test")

package(default_visibility = ["//visibility:public"])

exports_files(["run_pair"])

# Upstream's own flags. Its warnings are not ours to fix, nor is what a sanitizer finds in it.
[cc_binary(
    name = name,
    srcs = ["@netpipe//:tree/src/" + file for file in (module, "netpipe.c", "netpipe.h")],
    copts = [
        "-O",
        "-w",
        "-std=gnu89",
        "-U_FORTIFY_SOURCE",
        "-fno-sanitize=all",
        "-DTCP",
        define,
    ],
    deps = [library],
) for name, module, define, library in [
    ("NPib", "ib.c", "-DINFINIBAND", "//packaging:vapi"),
    ("NPibv", "ibv.c", "-DOPENIB", "@system//:libibverbs"),
]]

[vapi_command_test(
    name = scenario + "_test",
    size = "medium",
    args = [scenario],
    command = "netpipe_test.sh",
    data = [
        "run_pair",
        ":NPib",
    ],
    devices = devices,
    env = {"ASAN_OPTIONS": "detect_leaks=0"},
    # NetPIPE shares variables with its handler without a lock.
    tags = [
        "cpu:2",
        "no-tsan",
    ],
) for scenario, devices in {
    "bursts": ["softhca"],
    "deep_queues": ["softhca"] + MODELS,
    "integrity": DEVICES,
}.items()]

vapi_command_test(
    name = "against_verbs_test",
    size = "medium",
    args = ["against_verbs"],
    command = "netpipe_test.sh",
    data = [
        "run_pair",
        ":NPib",
        ":NPibv",
        "//packaging:prefix",
    ],
    devices = ["softhca"],
    tags = [
        "cpu:2",
        "no-sanitizer",
    ],
)

vapi_command_test(
    name = "two_hosts_test_rxe",
    args = ["two_hosts"],
    command = "netpipe_test.sh",
    data = [":NPib"],
    tags = [
        "guest-pair",
        "manual",
    ],
)

vapi_command_test(
    name = "report_test",
    command = "report_test.sh",
    data = [
        "plot.gnuplot",
        "report",
    ],
    tags = ["no-sanitizer"],
)
