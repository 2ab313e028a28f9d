#!/bin/bash
# Each public header compiles alone and twice over, with no -D flag and no warning, in every dialect.
set -euo pipefail
cd vapi/include

for dialect in c:gnu89 c:c11 c:c2x c++:gnu++98 c++:c++20; do
  flags=(-x"${dialect%:*}" -std="${dialect#*:}" -Wall -Wextra -Wundef -Werror -fsyntax-only -I .)
  for header in *.h */*.h; do
    printf '#include <%s>\n' "$header" "$header" | cc "${flags[@]}" -
  done
  # With the flags of old makefiles, and every logging macro compiled in.
  cc "${flags[@]}" -D__LINUX__ -DMT_LITTLE_ENDIAN -DMAX_ERROR=9 -DMAX_DEBUG=9 -DMAX_TRACE=9 - <<'END'
#include <evapi.h>
#include <stdbool.h>
#include <vapi_common.h>
#include <infiniband/verbs.h>
VAPI_ret_t check(VAPI_ret_t ret) {
  FUNC_IN;
  MTL_TRACE9(MT_FLFMT("%d"), ret);
  VAPI_CHECK
  VAPI_CHECK_RET;
  MT_RETURN(VAPI_OK);
}
END
done
