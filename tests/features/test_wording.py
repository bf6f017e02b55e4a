import pytest

from joinsmith.features.schema import DAY
from joinsmith.features.terms import (
    AgeLimit,
    Aggregate,
    Arithmetic,
    Calendar,
    Column,
    Comparison,
    Indicator,
    InSet,
    Since,
    Steps,
    Threshold,
    Weights,
    Window,
)
from joinsmith.features.wording import names, sentence
from tests.features.shop import AMOUNT, CHANNEL, LINES, ORDERS, PLACED, SHOP

WEB = InSet(CHANNEL, ("web",))
SAME_HOUR = Comparison(Calendar(PLACED, "hour"), "=", Calendar(Column((), "time"), "hour"))
GROUPS = tuple((tuple(f"c{group}{n}" for n in range(9)), group - 1.5) for group in range(4))
CASES = [
    (
        Aggregate(ORDERS, "sum", AMOUNT, Window(90 * DAY), ((InSet(CHANNEL, ("web", "app")),),)),
        "orders_sum_amount_90d_if_channel",
        'Sum of orders.amount in the last 90 days, where channel is "web" or "app"',
    ),
    (Aggregate(ORDERS, "min", Since(PLACED)), "orders_days_since_last", "Days since the last orders row"),
    (
        Aggregate(ORDERS, "last", AMOUNT, Window(older_than=DAY // 8)),
        "orders_last_amount_lag_3h",
        "Latest value of orders.amount more than 3 hours ago",
    ),
    (
        Aggregate(ORDERS, "avg", Indicator(WEB), Window(DAY)),
        "orders_share_channel_web_1d",
        'Share of orders rows in the last day in which channel is "web"',
    ),
    (
        Aggregate(ORDERS, "avg", AMOUNT, where=((SAME_HOUR,),)),
        "orders_avg_amount_if_same_hour",
        "Average of orders.amount, where placed has the same hour as this row's time",
    ),
    (
        Arithmetic(Aggregate(ORDERS, "count", window=Window(7 * DAY)), "-", Aggregate(ORDERS, "count")),
        "orders_count_7d_minus_all",
        "Number of orders rows in the last 7 days, minus the same over all time",
    ),
    (
        Aggregate(ORDERS, "max", Aggregate(LINES, "count")),
        "orders_max_lines_count",
        "Maximum of (number of lines rows) per orders row",
    ),
    (
        Aggregate(ORDERS, "count", where=((WEB, AgeLimit(37 * DAY)), (Threshold(AMOUNT, 9.5, above=True),))),
        "orders_count_if_channel_web",
        'Number of orders rows, where channel is "web" and the row is at most 37 days old, '
        "or where amount is above 9.5",
    ),
    (
        Aggregate(ORDERS, "sum", Weights(CHANNEL, GROUPS)),
        "orders_sum_channel_weight",
        'Sum of weights by channel (4 groups, from +1.5 for "c30", "c31" or 7 others '
        'to -1.5 for "c00", "c01" or 7 others) over orders',
    ),
    (
        Aggregate(ORDERS, "sum", Arithmetic(Steps(Since(PLACED), ((7, 2),), 0.5), "*", AMOUNT)),
        "orders_sum_age_weight_times_amount",
        "Sum of amount times weights by days since placed (+2 up to 7, else +0.5) over orders",
    ),
    (Column((3,), "größe"), "customers_by_referrer_grosse", "customers.größe (by referrer)"),
]


@pytest.mark.parametrize(("term", "name", "words"), CASES, ids=[name for _, name, _ in CASES])
def test_each_usual_feature_reads_as_written_here(term, name, words):
    assert (names(SHOP, [term]), sentence(SHOP, term)) == ([name], words)


def test_names_differ_from_each_other_and_from_taken_ones_in_any_letter_case():
    count = Aggregate(ORDERS, "count")
    assert names(SHOP, [count, count], ["Orders_Count"]) == ["orders_count_2", "orders_count_3"]


def test_long_names_stay_distinct_within_63_bytes():
    term = Aggregate(ORDERS, "avg", Indicator(InSet(CHANNEL, ("x" * 99,))))
    assert {len(name) for name in set(names(SHOP, [term] * 12))} == {63}
    assert len(set(names(SHOP, [term] * 12))) == 12


def test_a_sentence_is_one_line_whatever_a_level_holds():
    assert (
        len(sentence(SHOP, Aggregate(ORDERS, "count", where=((InSet(CHANNEL, ("a\nb\u2028c",)),),))).splitlines()) == 1
    )
