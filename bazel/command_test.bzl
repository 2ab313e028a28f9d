"""A test that runs one program or script with fixed arguments and environment.

Both are written into the test's executable, so it also runs outside Bazel, in the guest.
"""

def _shell_word(ctx, text):
    word = ctx.expand_location(text, ctx.attr.data)
    return "'" + word.replace("'", "'\\''") + "'"

def _command_test_impl(ctx):
    launcher = ctx.actions.declare_file(ctx.label.name + ".run")
    words = ["{}={}".format(name, _shell_word(ctx, value)) for name, value in ctx.attr.environment.items()]
    words.append("./" + ctx.executable.command.short_path)
    words += [_shell_word(ctx, argument) for argument in ctx.attr.arguments]
    ctx.actions.write(launcher, '#!/bin/sh\nexec env {} "$@"\n'.format(" ".join(words)), True)

    runfiles = ctx.runfiles([ctx.executable.command] + ctx.files.data)
    for target in [ctx.attr.command] + ctx.attr.data:
        runfiles = runfiles.merge(target[DefaultInfo].default_runfiles)
    return DefaultInfo(executable = launcher, runfiles = runfiles)

command_test = rule(
    _command_test_impl,
    test = True,
    attrs = {
        "arguments": attr.string_list(doc = "May use $(rootpath) of data."),
        "command": attr.label(allow_files = True, cfg = "target", executable = True, mandatory = True),
        "data": attr.label_list(allow_files = True),
        "environment": attr.string_dict(doc = "May use $(rootpath) of data."),
    },
)
