# Compares two files of "KIND GROUP NAME<tab>VALUE" lines, the older API level's first. Types and
# enums that only one side declares are not compared. Unless `exact` is set, the newer side may
# have appended fields and enumerators.

BEGIN { FS = "\t" }

function complain(text) { print text; failed = 1 }

function may_grow(key, words) {
    split(key, words, " ")
    return !exact && (words[1] == "size" && words[2] in extended ||
        words[3] ~ /_LAST$|^UCS_MEMORY_TYPE_UNKNOWN$|^UCP_API_(MINOR|VERSION)$/)
}

{ split($1, part, " "); group[$1] = part[2] }
NR == FNR { older[$1] = $2; in_older[part[2]]; next }
{ newer[$1] = $2; in_newer[part[2]] }
!($1 in older) && part[2] in in_older {
    extended[part[2]]
    if (exact) { complain($1 ": only in " FILENAME) }
}

END {
    for (key in older) {
        if (!(group[key] in in_newer)) { continue }
        compared++
        if (!(key in newer)) {
            complain(key ": missing from " FILENAME)
        } else if (older[key] != newer[key] &&
                   !(may_grow(key) && newer[key] + 0 > older[key] + 0)) {
            complain(key ": " older[key] ", but " newer[key] " in " FILENAME)
        }
    }
    if (compared < 300) { complain("only " compared " items were compared") }
    exit failed
}
