"""The tables that inputs hold. Each column is a DuckDB expression of the row's number, `i`."""

from duckdb import DuckDBPyConnection

Shape = tuple[tuple[str, str], ...]

MACROS = """
CREATE MACRO draw(i, salt, count) AS (hash(xor(hash(i), hash(salt + 1000 * {seed}))) % count::UBIGINT)::BIGINT;
CREATE MACRO skewed(i, salt, count) AS draw(i, salt, count) * draw(i, salt + 500, count) // count;
CREATE MACRO pick(i, salt, choices) AS choices[1 + skewed(i, salt, len(choices))];
CREATE MACRO token(i, salt) AS printf('%016x', hash(xor(hash(i), hash(salt + 1000 * {seed}))));
CREATE MACRO moment(i) AS make_timestamp((1768867200 + i * 3 + draw(i, 1, 600)) * 1000000);
CREATE MACRO sometimes(i, salt, percent, value) AS CASE WHEN draw(i, salt, 100) < percent THEN value END;
"""


def _list(words: str, separator: str | None = None) -> str:
    return "[" + ", ".join(f"'{word}'" for word in words.split(separator)) + "]"


def _shape(**columns: str) -> Shape:
    return tuple(columns.items())


def define_macros(database: DuckDBPyConnection, seed: int) -> None:
    database.execute(MACROS.format(seed=seed))


_WORDS = _list(
    "the order was late and customer asked for a refund because parcel arrived damaged we sent another "
    "invoice number warehouse driver called twice nobody answered please check address before Friday "
    "thanks manager approved discount replacement missing charger battery screen cracked return label"
)
_SYSTEMS = _list(
    "Windows NT 10.0; Win64; x64|Linux; Android 15; Pixel 9|Macintosh; Intel Mac OS X 14_6|X11; Linux x86_64",
    "|",
)
_AGENT = f"""concat('Mozilla/5.0 (', pick(i, 10, {_SYSTEMS}), ') AppleWebKit/537.36 (KHTML, like Gecko) Chrome/',
    140 - skewed(i, 11, 30), '.0.', 7000 + skewed(i, 12, 8), ' Safari/537.36')"""
_PATH = f"""concat('/', pick(i, 13, {_list("products search cart reviews account help")}), '/',
    skewed(i, 14, 200000), '?ref=', pick(i, 15, {_list("home mail ad feed push")}))"""
_COUNTRIES = _list("JP US DE GB FR IN BR KR CA AU MX ES IT NL SE SG TW TH ID VN")

EVENTS = _shape(
    id="i",
    occurred_at="moment(i)",
    user_id="1000000 + skewed(i, 2, 2000000)",
    event=f"pick(i, 3, {_list('page_view search add_to_cart click purchase sign_in refund')})",
    country=f"pick(i, 4, {_COUNTRIES})",
    amount="sometimes(i, 5, 90, skewed(i, 6, 50000) / 100)",
    is_member="draw(i, 7, 3) = 0",
    path=_PATH,
    user_agent=_AGENT,
)

_FAMILY_NAMES = _list("佐藤 鈴木 高橋 田中 伊藤 渡辺 山本 中村 小林 加藤 吉田 山田 髙木 山﨑 松本 井上")
_GIVEN_NAMES = _list("太郎 花子 翔 さくら 大輔 美咲 健一 陽菜 直樹 由美子 蓮 結衣")
_CITIES = _list("東京都港区芝浦 大阪府大阪市北区梅田 神奈川県横浜市西区 愛知県名古屋市中区栄 北海道札幌市中央区")
_GOODS = _list("ノートパソコン 緑茶ペットボトル 電動歯ブラシ ｺｰﾋｰﾒｰｶｰ 表計算ソフト 洗濯用洗剤 ㈱特製カレー")
_REMARKS = _list("午前中に配達してください 不在時は宅配ボックスへ 領収書を同封 ①番窓口で受け取り 贈答用、のし付き")

JAPANESE = _shape(
    注文番号="i",
    注文日時="moment(i)",
    氏名=f"pick(i, 2, {_FAMILY_NAMES}) || '　' || pick(i, 3, {_GIVEN_NAMES})",
    住所=f"""concat(pick(i, 4, {_CITIES}),
        1 + draw(i, 5, 9), '丁目', 1 + draw(i, 6, 40), '番', 1 + draw(i, 7, 30), '号')""",
    商品名=f"concat(pick(i, 8, {_GOODS}), ' 型番', skewed(i, 9, 5000))",
    数量="1 + skewed(i, 10, 20)",
    単価="10 * (10 + skewed(i, 11, 9000))",
    割引率="skewed(i, 12, 50) / 100",
    備考=f"sometimes(i, 13, 70, pick(i, 14, {_REMARKS}))",
)

_MIXED = (
    "skewed(i, {0}, 100000)",
    "draw(i, {0}, 1000000) / 1000",
    f"pick(i, {{0}}, {_COUNTRIES})",
    "draw(i, {0}, 2) = 0",
    "'sku-' || skewed(i, {0}, 30000)",
)

WIDE = _shape(id="i", **{f"field_{n}": _MIXED[n % 5].format(n) for n in range(1, 300)})

SPARSE = _shape(
    id="i", **{f"field_{n}": f"sometimes(i, {n + 100}, 5, {_MIXED[n % 5].format(n)})" for n in range(1, 60)}
)

UNIQUE = _shape(id="i", **{f"key_{n}": f"'k' || token(i, {n}) || token(i, {n + 100})" for n in range(1, 7)})

_SEPARATORS = _list(' | | | | | |, |. |.\n| "urgent" ', "|")
TICKETS = _shape(
    id="i",
    opened_at="moment(i)",
    body=f"""array_to_string(list_transform(range(50 + draw(i, 2, 500)),
        lambda n: pick(i * 1000 + n, 3, {_WORDS}) || pick(i * 1000 + n, 4, {_SEPARATORS})), '') || 'end'""",
)

REQUESTS = _shape(
    remote_host="concat('10.', draw(i, 2, 256), '.', skewed(i, 3, 256), '.', 1 + skewed(i, 4, 254))",
    time="moment(i)",
    method=f"pick(i, 5, {_list('GET GET POST PUT')})",
    path=_PATH,
    status="pick(i, 6, [200, 200, 200, 304, 404, 302, 500])::BIGINT",
    size="200 + skewed(i, 7, 90000)",
    referer="'https://shop.example/products/' || skewed(i, 8, 200000)",
    user_agent=_AGENT,
)

EDGE_REQUESTS = _shape(
    date="moment(i)::DATE",
    time="strftime(moment(i), '%H:%M:%S')",
    x_edge_location=f"pick(i, 9, {_list('NRT57-P2 KIX56-C1 FRA60-P4 IAD89-C3')})",
    sc_bytes="200 + skewed(i, 7, 90000)",
    c_ip=dict(REQUESTS)["remote_host"],
    cs_uri_stem=_PATH,
    sc_status=dict(REQUESTS)["status"],
    cs_uri_query="sometimes(i, 5, 30, 'page=' || skewed(i, 8, 50))",
    x_edge_request_id="'r' || token(i, 16)",
    time_taken="(1 + skewed(i, 17, 3000)) / 1000",
)

MESSAGES = _shape(
    time="moment(i)",
    level=f"pick(i, 2, {_list('INFO DEBUG WARN ERROR')})",
    thread="1 + draw(i, 3, 64)",
    message=f"concat_ws(' ', pick(i, 4, {_WORDS}), pick(i, 5, {_WORDS}), pick(i, 6, {_WORDS}), {_PATH})",
)

ORDERS = _shape(
    id="i",
    ordered_at="moment(i)",
    customer=f"{{'id': skewed(i, 2, 2000000), 'address': {{'country': pick(i, 4, {_COUNTRIES}), 'page': {_PATH}}}}}",
    items="""list_transform(range(1 + skewed(i, 5, 6)),
        lambda n: {'sku': 'sku-' || skewed(i * 10 + n, 6, 30000), 'quantity': 1 + skewed(i * 10 + n, 7, 9)})""",
)
