load("@rules_cc//cc:defs.bzl", "cc_library")
load("//bazel:defs.bzl", "vapi_shared_library")
load("//bazel:version.bzl", "VERSION")
load(":rules.bzl", "sealed_archive", "staged_tree", "version_script")

package(default_visibility = ["//visibility:public"])

# The small libraries and what each exports.
SUPPORT = {
    "mosal": [
        "MOSAL_*",
        "mosal_*",
    ],
    "mpga": ["MPGA_*"],
    "mtl_common": ["mtl_*"],
}

# libvapi has their symbols too. Old makefiles often name it alone, since the linkers of the time
# looked into a library's own dependencies, which today's do not.
EXPORTS = [
    "EVAPI_*",
    "VAPI_*",
] + [pattern for patterns in SUPPORT.values() for pattern in patterns]

CODE = [
    "//vapi:entry_points",
    "//vapi/names",
] + ["//vapi/support:" + name for name in SUPPORT]

SIBLINGS = [":lib/lib{}.so".format(name) for name in SUPPORT]

[version_script(
    name = name + "_exports",
    exports = exports,
) for name, exports in dict(
    SUPPORT,
    vapi = EXPORTS,
).items()]

[vapi_shared_library(
    name = "lib/lib{}.so".format(name),
    version_script = ":{}_exports.lds".format(name),
    deps = ["//vapi/support:" + name],
) for name in SUPPORT]

# Loading the siblings lets a program's dlopen("libmosal.so") succeed wherever libvapi was found.
vapi_shared_library(
    name = "lib/libvapi.so",
    additional_linker_inputs = SIBLINGS,
    linkopts = ["-Wl,--push-state,--no-as-needed"] +
               ["$(location {})".format(sibling) for sibling in SIBLINGS] + ["-Wl,--pop-state"],
    version_script = ":vapi_exports.lds",
    deps = CODE,
)

filegroup(
    name = "shared_libraries",
    srcs = [":lib/libvapi.so"] + SIBLINGS,
)

# What a program depends on: the public headers and the libraries as they are shipped.
cc_library(
    name = "vapi",
    srcs = [":shared_libraries"],
    linkstatic = True,
    deps = ["//vapi/include"],
)

sealed_archive(
    name = "core_archive",
    out = "lib/libvapi_core.a",
    exports = EXPORTS,
    deps = CODE,
)

genrule(
    name = "static_libraries",
    srcs = ["static_library.ld"],
    outs = ["lib/lib{}.a".format(name) for name in ["vapi"] + SUPPORT.keys()],
    cmd = "tee $(OUTS) <$< >/dev/null",
)

staged_tree(
    name = "prefix",
    files = {
        ":core_archive": "lib",
        ":shared_libraries": "lib",
        ":static_libraries": "lib",
        "//:documentation": "share/doc/vapi-compat",
        "//docs": "share/doc/vapi-compat/docs",
        "//softhca/preload:libsofthca_preload.so": "lib",
        "//tools:cc-pingpong": "bin",
        "//tools:vapi-pingpong": "bin",
        "//tools:vapi-run": "bin",
        "//tools:vstat": "bin",
        "//vapi/include:headers": "include",
        "man/vapi.7.in": "share/man/man7",
        "man/cc-pingpong.1.in": "share/man/man1",
        "man/vapi-pingpong.1.in": "share/man/man1",
        "man/vapi-run.1.in": "share/man/man1",
        "man/vstat.1.in": "share/man/man1",
        "vapi-config-version.cmake.in": "lib/cmake/vapi",
        "vapi-config.cmake": "lib/cmake/vapi",
        "vapi.pc.in": "lib/pkgconfig",
    },
)

[genrule(
    name = kind,
    srcs = [":prefix"] + glob(["debian/*"]),
    outs = [file],
    cmd = "$(location pack.sh) {} {} $(location :prefix) $@".format(kind, VERSION),
    tools = ["pack.sh"],
) for kind, file in [
    ("deb", "vapi-compat.deb"),
    ("tarball", "vapi-compat.tar.gz"),
]]
