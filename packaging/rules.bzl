"""Rules that shape the build's outputs into what users install."""

load("@bazel_tools//tools/cpp:toolchain_utils.bzl", "find_cpp_toolchain")
load("//bazel:version.bzl", "VERSION")

def version_script(name, exports):
    """Makes NAME.lds, which hides every symbol but those that match `exports`."""
    native.genrule(
        name = name,
        outs = [name + ".lds"],
        cmd = "echo '{{ global: {}; local: *; }};' >$@".format("; ".join(exports)),
    )

# Inline functions come in groups that the final link would merge with the program's own, and their
# static variables are "unique", which objcopy cannot make local until they are weak.
_SEAL = """set -eu
archive=$1 object=${1%.a}.o
shift
"$CC" -r -nostdlib -O2 -fPIC -flto -flto-partition=one -flinker-output=nolto-rel \\
  -Wl,--force-group-allocation,--whole-archive "$@" -o "$object"
"$NM" "$object" | awk '$2 == "u" { print "--weaken-symbol=" $3 }' | xargs "$OBJCOPY" "$object"
set -f
"$OBJCOPY" --wildcard $KEEP "$object"
"$AR" rcsD "$archive" "$object"
"""

def _sealed_archive_impl(ctx):
    toolchain = find_cpp_toolchain(ctx)
    linking = cc_common.merge_cc_infos(cc_infos = [dep[CcInfo] for dep in ctx.attr.deps]).linking_context
    archives = [
        library.pic_static_library or library.static_library
        for linker_input in linking.linker_inputs.to_list()
        for library in linker_input.libraries
    ]
    ctx.actions.run_shell(
        command = _SEAL,
        arguments = [file.path for file in [ctx.outputs.out] + archives],
        inputs = depset(archives, transitive = [toolchain.all_files]),
        outputs = [ctx.outputs.out],
        env = {
            "AR": toolchain.ar_executable,
            "CC": toolchain.compiler_executable,
            "KEEP": " ".join(["--keep-global-symbol=" + pattern for pattern in ctx.attr.exports]),
            "NM": toolchain.nm_executable,
            "OBJCOPY": toolchain.objcopy_executable,
            "PATH": "/usr/bin:/bin",
        },
    )

sealed_archive = rule(
    _sealed_archive_impl,
    doc = "A static library of `deps` and all they need, in which only `exports` are global.",
    attrs = {
        "deps": attr.label_list(providers = [CcInfo]),
        "exports": attr.string_list(),
        "out": attr.output(),
        "_cc_toolchain": attr.label(default = "@bazel_tools//tools/cpp:current_cc_toolchain"),
    },
    toolchains = ["@bazel_tools//tools/cpp:toolchain_type"],
)

def _staged_tree_impl(ctx):
    tree = ctx.actions.declare_directory(ctx.label.name)
    commands = ["set -e"]
    for target, directory in ctx.attr.files.items():
        for file in target.files.to_list():
            # A filegroup of headers keeps its subdirectories.
            name = file.short_path.rpartition(target.label.package + "/")[2] if file.extension == "h" else file.basename
            path = "{}/{}/{}".format(tree.path, directory, name)
            if file.extension == "in":
                path = path[:-len(".in")]
                commands.append("sed s/@VERSION@/{} {} | install -D /dev/stdin {}".format(VERSION + "/", file.path, path))
            else:
                commands.append("install -D {} {}".format(file.path, path))
    ctx.actions.run_shell(
        command = "\n".join(commands),
        inputs = ctx.files.files,
        outputs = [tree],
        use_default_shell_env = True,
    )
    return DefaultInfo(files = depset([tree]), runfiles = ctx.runfiles([tree]))

staged_tree = rule(
    _staged_tree_impl,
    doc = "A directory with each of `files` in the given subdirectory. NAME.in gets @VERSION@ filled in.",
    attrs = {"files": attr.label_keyed_string_dict(allow_files = True)},
)
