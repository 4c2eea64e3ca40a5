# Lists what the UCP headers declare, given the output of `cc -E -dD`. One line each, with tabs
# between the columns. If `files` is set, only the headers whose path matches it are listed.
#
#   constant  GROUP  NAME   an enumerator, grouped under its enum's first; or a numeric macro
#   size      TYPE   -
#   field     TYPE   NAME   DECLARATION   the last is empty for a nested union
#   tag       NAME   -      of a struct or an enum
#   macro     NAME   -
#   function  NAME   DECLARATION
#   alias     NAME   DECLARATION   a typedef without a body

BEGIN {
    OFS = "\t"
    if (files == "") { files = "/(uc[ps]/[a-z/]+/[a-z_]+|laneway(_gpu)?)[.]h" }
}

/^# [0-9]+ "/ { wanted = $0 ~ files; next }
!wanted { next }
/^#define UC[PS]_[A-Z_]+ +([0-9]+|UINT64_MAX|UCP_VERSION\(.*) *$/ { print "constant", $2, $2 }
/^#define / && $2 !~ /_H_?$/ { sub(/\(.*/, "", $2); print "macro", $2, "-"; next }
/^#/ { next }
{ text = text " " $0 }

END {
    gsub(/__attribute__ *\(\([a-z_]+\)\)/, "", text)
    gsub(/[ \t]+/, " ", text)
    while (match(text, /[;{}]/)) {
        mark = substr(text, RSTART, 1)
        statement = statement substr(text, 1, RSTART)
        text = substr(text, RSTART + 1)
        depth += (mark == "{") - (mark == "}")
        if (depth == 0 && statement ~ /^ ?static /) {
            statement = ""
        } else if (depth == 0 && mark == ";") {
            sub(/^ /, "", statement)
            report(statement)
            statement = ""
        }
    }
}

# The identifier that a declaration without a body introduces.
function declared_name(declaration) {
    if (match(declaration, /\( ?\* ?[A-Za-z0-9_]+/)) {
        declaration = substr(declaration, RSTART + 1, RLENGTH - 1)
    }
    sub(/ ?[[(=;].*/, "", declaration)
    sub(/ $/, "", declaration)
    sub(/.*[^A-Za-z0-9_]/, "", declaration)
    return declaration
}

function report(declaration,    head, body, type) {
    if (match(declaration, /^(typedef )?(struct|enum) [a-z0-9_]+/)) {
        print "tag", declared_name(substr(declaration, 1, RLENGTH)), "-"
    }
    if (declaration !~ /[{]/) {
        if (declaration ~ /^typedef /) {
            print "alias", declared_name(declaration), declaration
        } else if (declaration ~ /\(/) {
            print "function", declared_name(declaration), declaration
        }
        return
    }

    match(declaration, /[{].*[}]/)
    head = substr(declaration, 1, RSTART - 1)
    body = substr(declaration, RSTART + 1, RLENGTH - 2)
    type = declared_name(substr(declaration, RSTART + RLENGTH))
    if (type == "" && head ~ /^struct /) {
        type = declared_name(head) "_t"
    }
    if (type != "") {
        print "size", type, "-"
    }
    if (head ~ /enum/) {
        report_enumerators(body)
    } else {
        report_fields(type, body)
    }
}

function report_enumerators(body,    items, count, i) {
    count = split(body, items, ",")
    for (i = 1; i <= count; i++) {
        if (items[i] ~ /[A-Z]/) {
            print "constant", declared_name(items[1]), declared_name(items[i])
        }
    }
}

# The members of a nested union come before its name, so they wait for it in `nested`.
function report_fields(type, body,    items, count, i, name, own, nested, owns, waiting, inside) {
    count = split(body, items, ";")
    for (i = 1; i < count; i++) {
        name = declared_name(items[i])
        inside = (inside || items[i] ~ /[{]/) && items[i] !~ /[}]/
        own = items[i]
        sub(/.*[{]|[ ]*[}].*/, "", own)
        if (inside) {
            nested[++waiting] = name
            owns[waiting] = own
            continue
        }
        print "field", type, name, own
        for (; waiting > 0; waiting--) {
            print "field", type, name "." nested[waiting], owns[waiting]
        }
    }
}
