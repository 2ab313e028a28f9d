#!/bin/bash
# Usage: layout_test.sh PREFIX
# Holds the installed headers and libraries against the tables beside this script, which give the
# interface of 2004 on x86-64. Old object files depend on every row.
set -euo pipefail
prefix=$1 tables=tests/abi scratch=$TEST_TMPDIR

# from_table TABLE AWK_STATEMENTS: runs them on each row.
from_table() {
  awk -F '\t' 'function claim(c) { printf "_Static_assert(%s, \"%s\");\n", c, c }
    NR > 1 {'"$2"'}' "$tables/$1.tsv"
}

includes=$(printf '#include <%s>\n' stddef.h vapi.h vapi_common.h mosal.h)

# shellcheck disable=SC2016 # These are awk's fields.
{
  echo "$includes"
  echo '#define SAME(a, b) __builtin_types_compatible_p(a, b)'
  echo '#define MEMBER(structure, member) __typeof__(((structure *)0)->member)'
  from_table types 'claim("sizeof(" $1 ") == " $2 " && _Alignof(" $1 ") == " $3)
    if ($4 != "-") claim("SAME(" $1 ", " $4 ")")'
  from_table members 'member = "MEMBER(" $1 ", " $2 ")"
    claim("offsetof(" $1 ", " $2 ") == " $3 " && sizeof(" member ") == " $4)
    if ($5 != "-") claim("SAME(" member ", " $5 ")")'
  from_table constants 'claim($1 " == " $2 ($2 < 0 ? "LL" : "ULL"))'
  from_table functions 'claim("SAME(__typeof__(" $1 "), " $3 " (" $4 "))")'
} >"$scratch/layout.c"
cc -fsyntax-only -I "$prefix/include" "$scratch/layout.c"
echo "$(grep -c _Static_assert "$scratch/layout.c") declarations match"

# C++ objects spell these names into their symbols.
# shellcheck disable=SC2016
{
  echo "$includes"
  echo '#include <cassert>'
  echo '#include <typeinfo>'
  echo 'int main() {'
  from_table types 'if ($5 != "-") print "assert(!strcmp(typeid(" $1 ").name(), \"" length($5) $5 "\"));"'
  echo '}'
} | c++ -xc++ -I "$prefix/include" -o "$scratch/names" -
"$scratch/names"

while IFS=$'\t' read -r name library _; do
  [[ $library != - ]] || continue # inline
  [[ -f $scratch/$library ]] || nm --dynamic --defined-only --just-symbols "$prefix/lib/$library.so" >"$scratch/$library"
  grep -qx "$name" "$scratch/$library" || { echo "$library.so lacks $name"; exit 1; }
done < <(tail -n +2 "$tables/functions.tsv")
