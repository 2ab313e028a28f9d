/* Logging macros over mtl_log. A program compiles in the levels up to MAX_TRACE, MAX_DEBUG and
 * MAX_ERROR, and names itself with MTL_MODULE. The other levels drop their arguments unparsed: old
 * callers paste __FUNCTION__ to a string literal, which no longer compiles. */
#ifndef VAPI_COMPAT_MTL_LOG_H
#define VAPI_COMPAT_MTL_LOG_H

#define VAPI_COMPAT_QUOTE(token) #token
#define VAPI_COMPAT_STRING(macro) VAPI_COMPAT_QUOTE(macro)
#define VAPI_COMPAT_LOG(...) mtl_log(VAPI_COMPAT_STRING(MTL_MODULE), __VA_ARGS__)

#if defined(MAX_TRACE) && MAX_TRACE + 0 >= 1
#define MTL_TRACE(S, ...) VAPI_COMPAT_LOG(mtl_log_trace, S, __VA_ARGS__)
#define MTL_TRACE1(...) MTL_TRACE('1', __VA_ARGS__)
#else
#define MTL_TRACE(...)
#define MTL_TRACE1(...)
#endif

#if defined(MAX_TRACE) && MAX_TRACE + 0 >= 2
#define MTL_TRACE2(...) MTL_TRACE('2', __VA_ARGS__)
#else
#define MTL_TRACE2(...)
#endif

#if defined(MAX_TRACE) && MAX_TRACE + 0 >= 3
#define MTL_TRACE3(...) MTL_TRACE('3', __VA_ARGS__)
#else
#define MTL_TRACE3(...)
#endif

#if defined(MAX_TRACE) && MAX_TRACE + 0 >= 4
#define MTL_TRACE4(...) MTL_TRACE('4', __VA_ARGS__)
#else
#define MTL_TRACE4(...)
#endif

#if defined(MAX_TRACE) && MAX_TRACE + 0 >= 5
#define MTL_TRACE5(...) MTL_TRACE('5', __VA_ARGS__)
#else
#define MTL_TRACE5(...)
#endif

#if defined(MAX_TRACE) && MAX_TRACE + 0 >= 6
#define MTL_TRACE6(...) MTL_TRACE('6', __VA_ARGS__)
#else
#define MTL_TRACE6(...)
#endif

#if defined(MAX_TRACE) && MAX_TRACE + 0 >= 7
#define MTL_TRACE7(...) MTL_TRACE('7', __VA_ARGS__)
#else
#define MTL_TRACE7(...)
#endif

#if defined(MAX_TRACE) && MAX_TRACE + 0 >= 8
#define MTL_TRACE8(...) MTL_TRACE('8', __VA_ARGS__)
#else
#define MTL_TRACE8(...)
#endif

#if defined(MAX_TRACE) && MAX_TRACE + 0 >= 9
#define MTL_TRACE9(...) MTL_TRACE('9', __VA_ARGS__)
#else
#define MTL_TRACE9(...)
#endif

#if defined(MAX_DEBUG) && MAX_DEBUG + 0 >= 1
#define MTL_DEBUG(S, ...) VAPI_COMPAT_LOG(mtl_log_debug, S, __VA_ARGS__)
#define MTL_DEBUG1(...) MTL_DEBUG('1', __VA_ARGS__)
#else
#define MTL_DEBUG(...)
#define MTL_DEBUG1(...)
#endif

#if defined(MAX_DEBUG) && MAX_DEBUG + 0 >= 2
#define MTL_DEBUG2(...) MTL_DEBUG('2', __VA_ARGS__)
#else
#define MTL_DEBUG2(...)
#endif

#if defined(MAX_DEBUG) && MAX_DEBUG + 0 >= 3
#define MTL_DEBUG3(...) MTL_DEBUG('3', __VA_ARGS__)
#else
#define MTL_DEBUG3(...)
#endif

#if defined(MAX_DEBUG) && MAX_DEBUG + 0 >= 4
#define MTL_DEBUG4(...) MTL_DEBUG('4', __VA_ARGS__)
#else
#define MTL_DEBUG4(...)
#endif

#if defined(MAX_DEBUG) && MAX_DEBUG + 0 >= 5
#define MTL_DEBUG5(...) MTL_DEBUG('5', __VA_ARGS__)
#else
#define MTL_DEBUG5(...)
#endif

#if defined(MAX_DEBUG) && MAX_DEBUG + 0 >= 6
#define MTL_DEBUG6(...) MTL_DEBUG('6', __VA_ARGS__)
#else
#define MTL_DEBUG6(...)
#endif

#if defined(MAX_DEBUG) && MAX_DEBUG + 0 >= 7
#define MTL_DEBUG7(...) MTL_DEBUG('7', __VA_ARGS__)
#else
#define MTL_DEBUG7(...)
#endif

#if defined(MAX_DEBUG) && MAX_DEBUG + 0 >= 8
#define MTL_DEBUG8(...) MTL_DEBUG('8', __VA_ARGS__)
#else
#define MTL_DEBUG8(...)
#endif

#if defined(MAX_DEBUG) && MAX_DEBUG + 0 >= 9
#define MTL_DEBUG9(...) MTL_DEBUG('9', __VA_ARGS__)
#else
#define MTL_DEBUG9(...)
#endif

#if defined(MAX_ERROR) && MAX_ERROR + 0 >= 1
#define MTL_ERROR(S, ...) VAPI_COMPAT_LOG(mtl_log_error, S, __VA_ARGS__)
#define MTL_ERROR1(...) MTL_ERROR('1', __VA_ARGS__)
#else
#define MTL_ERROR(...)
#define MTL_ERROR1(...)
#endif

#if defined(MAX_ERROR) && MAX_ERROR + 0 >= 2
#define MTL_ERROR2(...) MTL_ERROR('2', __VA_ARGS__)
#else
#define MTL_ERROR2(...)
#endif

#if defined(MAX_ERROR) && MAX_ERROR + 0 >= 3
#define MTL_ERROR3(...) MTL_ERROR('3', __VA_ARGS__)
#else
#define MTL_ERROR3(...)
#endif

#if defined(MAX_ERROR) && MAX_ERROR + 0 >= 4
#define MTL_ERROR4(...) MTL_ERROR('4', __VA_ARGS__)
#else
#define MTL_ERROR4(...)
#endif

#if defined(MAX_ERROR) && MAX_ERROR + 0 >= 5
#define MTL_ERROR5(...) MTL_ERROR('5', __VA_ARGS__)
#else
#define MTL_ERROR5(...)
#endif

#if defined(MAX_ERROR) && MAX_ERROR + 0 >= 6
#define MTL_ERROR6(...) MTL_ERROR('6', __VA_ARGS__)
#else
#define MTL_ERROR6(...)
#endif

#if defined(MAX_ERROR) && MAX_ERROR + 0 >= 7
#define MTL_ERROR7(...) MTL_ERROR('7', __VA_ARGS__)
#else
#define MTL_ERROR7(...)
#endif

#if defined(MAX_ERROR) && MAX_ERROR + 0 >= 8
#define MTL_ERROR8(...) MTL_ERROR('8', __VA_ARGS__)
#else
#define MTL_ERROR8(...)
#endif

#if defined(MAX_ERROR) && MAX_ERROR + 0 >= 9
#define MTL_ERROR9(...) MTL_ERROR('9', __VA_ARGS__)
#else
#define MTL_ERROR9(...)
#endif

#endif
