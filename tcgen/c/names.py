"""Turns users' names into C identifiers that collide with nothing."""

import re
import unicodedata
from collections.abc import Collection
from itertools import chain, count

_KEYWORDS = """alignas alignof and and_eq asm auto bitand bitor bool break case catch char class compl concept const
const_cast consteval constexpr constinit continue decltype default delete do double dynamic_cast else enum explicit
export extern false float for friend goto if inline int long mutable namespace new noexcept not not_eq nullptr operator
or or_eq private protected public register reinterpret_cast requires restrict return short signed sizeof static
static_assert static_cast struct switch template this thread_local throw true try typedef typeid typename typeof union
unsigned using virtual void volatile while xor xor_eq co_await co_return co_yield"""
# Macros of the standard headers and of compilers, and what generated code calls.
_LIBRARY = """I NAN EOF complex imaginary errno linux unix sun i386 vector pixel assert offsetof stdin stdout stderr
math_errhandling std main done free malloc calloc realloc memcpy memset memmove qsort isnan isinf isfinite signbit"""
_MATH = """fma fabs abs sqrt exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh asin acos atan atan2 hypot
erf erfc floor ceil rint trunc copysign pow conj real imag"""
RESERVED = frozenset(
    [
        *_KEYWORDS.split(),
        *_LIBRARY.split(),
        *(c + name + f for name in _MATH.split() for c in ("", "c") for f in ("", "f")),
    ]
)
# Shapes of names that belong to the implementation, to its macros, or to the support code.
_TAKEN_SHAPE = re.compile(r"(tcgen|TCGEN|omp)_.*|.*_t|M_[0-9A-Z].*|[A-Z][A-Z0-9_]{3,}")
LONGEST = 48

# A local variable may hide these. A function of the same name would clash with them, or replace them when linked.
_MATH_FUNCTIONS = """abs acos acosh arg asin asinh atan atan2 atanh cbrt ceil conj copysign cos cosh drem erf erfc exp
exp10 exp2 expm1 fabs fdim finite floor fma fmax fmin fmod frexp gamma hypot ilogb imag isinf isnan j0 j1 jn ldexp
lgamma llrint llround log log10 log1p log2 logb lrint lround modf nan nearbyint nextafter nexttoward pow pow10 proj real
remainder remquo rint round roundeven scalb scalbln scalbn significand sin sincos sinh sqrt tan tanh tgamma trunc y0 y1
yn lgamma_r"""
_FUNCTIONS = """a64l abort accept access alarm aligned_alloc alloca asctime at_quick_exit atexit atof atoi atol atoll
basename bcmp bcopy bind brk bsearch bzero chdir chmod clearenv clearerr clock clock_gettime close connect creat ctime
daemon difftime dirname div dlopen dlsym dprintf dup ecvt environ error exit fclose fcntl fcvt feof ferror fflush ffs
ffsl ffsll fgetc fgetpos fgets fileno fopen fork fpclassify fprintf fputc fputs fread freopen fscanf fseek fsetpos fstat
ftell fwrite gcvt getc getchar getcwd getenv getline getloadavg getopt getpid gets getsubopt gettext gmtime index
initstate ioctl isalnum isalpha isascii isblank iscntrl isdigit isgraph isgreater isgreaterequal isless islessequal
islessgreater islower isnormal isprint ispunct isspace isunordered isupper isxdigit kill l64a labs ldiv link listen
llabs lldiv localeconv localtime longjmp lseek madvise mblen mbstowcs mbtowc memccpy memchr memcmp mempcpy mincore mkdir
mkdtemp mkstemp mktemp mktime mlock mlockall mmap mprotect msync munlock munlockall munmap nice on_exit open pause
perror pipe poll printf pselect putc putchar putenv puts quick_exit raise rand rand_r random read reallocarray realpath
recv remove rename rewind rindex rmdir rpmatch sbrk scanf select send setbuf setenv setjmp setlocale setstate setvbuf
signal signgam sleep snprintf socket sprintf srand srandom sscanf stat sync syscall sysconf system time times timespec
timeval timezone tm tmpfile tmpnam toascii tolower toupper truncate ungetc unlink unsetenv valloc wait wcstombs wctomb
write"""
_FAMILIES = (
    r"(GOMP|pthread|posix|sched|thrd|mtx|cnd)_.*|(u?int(_least|_fast)?(\d+|ptr|max)|[a-z]*(size|diff|div|char))_t|"
    r"str(n?(case)?cmp|n?(cat|cpy|len|dup)|r?chr|c?spn|coll|error|ftime|pbrk|sep|str|xfrm|to(k|d|f|ld|u?(l|ll|q)))|"
    r"v(f|s|sn)?(print|scan)f|[delnmjs]rand48|u_?(char|short|int|long)|ulong|fd_(set|mask)"
)
# A kernel's header would hide one of these from a compiler that searches its folder.
_HEADERS = """ctype endian features fenv inttypes limits locale math memory omp stdarg stdatomic stdbool stddef stdint
stdio stdlib string strings tgmath threads unistd wchar"""
_GLOBAL = frozenset(
    [
        *_FUNCTIONS.split(),
        *_HEADERS.split(),
        *(c + name + f for name in _MATH_FUNCTIONS.split() for c in ("", "c") for f in ("", "f", "l")),
    ]
)


def is_reserved(name: str) -> bool:
    return name in RESERVED or bool(_TAKEN_SHAPE.fullmatch(name))


def is_in_library(name: str) -> bool:
    """Whether the C library or POSIX has a function, a type or a header of this name."""
    return name in _GLOBAL or bool(re.fullmatch(_FAMILIES, name))


def is_taken_globally(name: str) -> bool:
    """Whether a kernel of this name would collide with the language or its library."""
    return is_reserved(name) or is_in_library(name)


def identifier(name: str) -> str:
    """ASCII letters, digits and single underscores, starting with a letter: `α` becomes `alpha`."""

    def spelled(character: str) -> str:
        if character.isascii():
            return character if character.isalnum() else "_"
        words = unicodedata.name(character, "").lower().split()
        return (
            words[-1].capitalize()
            if words[:2] == ["greek", "capital"]
            else words[-1]
            if "greek" in words
            else f"u{ord(character):x}"
        )

    plain = re.sub("_+", "_", "".join(map(spelled, name))).strip("_")[:LONGEST]
    return plain if plain[:1].isalpha() else f"v{plain}"


def unique(name: str, taken: Collection[str]) -> str:
    base = identifier(name)
    base = f"{base}_" if base.endswith("_t") else base
    base = f"my_{base}" if is_reserved(base) else base
    return first_free(base, taken)


def prefixed(kernel: str, name: str, taken: Collection[str]) -> str:
    """A name for something of a kernel's, which no other kernel in the same translation unit has."""
    base = f"{kernel}_{identifier(name)}"
    return first_free(base, [*taken, base] if is_in_library(base) else taken)


def first_free(base: str, taken: Collection[str]) -> str:
    return next(found for found in chain([base], (f"{base}_v{n}" for n in count(2))) if found not in taken)
