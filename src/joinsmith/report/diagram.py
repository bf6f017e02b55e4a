"""The schema as a tree that grows from the population, with each join's keys and match rate."""

from collections.abc import Sequence

from markupsafe import Markup

from joinsmith.features.schema import Path, Schema
from joinsmith.report.plots import cut, short
from joinsmith.store.evidence import Matches

_WIDTH, _HEIGHT, _COLUMN, _ROW = 170, 46, 400, 62
_BOX = Markup(
    '<g transform="translate({},{})"><title>{}</title><rect class="{}" width="{}" height="{}" rx="6"/>'
    '<text class="name" x="10" y="19">{}</text><text x="10" y="36">{}</text></g>'
)
_EDGE = Markup(
    '<g><title>{}</title><path d="M{},{} h14 V{} H{}"/>'
    '<text x="{x}" y="{above}">{keys}</text><text class="rate" x="{x}" y="{below}">{rate}</text></g>'
)


def schema_diagram(schema: Schema, matches: Sequence[Matches]) -> Markup:
    rows: dict[Path, int] = {(): 0}
    for path in schema.paths():
        rows[path] = max(rows.values()) + (path != schema.children(path[:-1])[0])
    parts = []
    for each in matches:
        path, join = each.path, schema.joins[each.path[-1]]
        start, y = (len(path) - 1) * _COLUMN + _WIDTH, rows[path] * _ROW + _HEIGHT // 2
        keys = ", ".join(left if left == right else f"{left} = {right}" for left, right in join.on) or "every row"
        rate = f"{each.rate:.0%} match" + (f", {short(each.mean)} rows on average" if schema.grain(path) else "")
        line = (start, rows[path[:-1]] * _ROW + _HEIGHT // 2, y, len(path) * _COLUMN)
        parts.append(_EDGE.format(keys, *line, x=start + 22, above=y - 6, below=y + 15, keys=cut(keys, 32), rate=rate))
    for path, row in rows.items():
        name, time = schema.name(path), schema.table(path).time
        kind = [] if not path else ["to one" if schema.joins[path[-1]].to_one else "to many"]
        note = ", ".join([*kind, "no time" if time is None else f"time: {time}"])
        place = (len(path) * _COLUMN, row * _ROW)
        parts.append(_BOX.format(*place, name, "" if path else "root", _WIDTH, _HEIGHT, cut(name, 20), cut(note, 26)))
    width, height = max(map(len, rows)) * _COLUMN + _WIDTH + 2, max(rows.values()) * _ROW + _HEIGHT + 2
    svg = Markup('<svg class="schema" width="{0}" height="{1}" viewBox="-1 -1 {0} {1}" role="img">{2}</svg>')
    return svg.format(width, height, Markup().join(parts))
