"""The words that columns are called by. Only a table of nothing but text needs them."""

# ruff: noqa: SIM905
import re
import unicodedata

# These end a column's name, as in `Pet Name`, and next to never a value.
_ENDINGS = frozenset(
    """
    id name code key value type kind date status title label description category tag email mail url uri path address
    number phone comment note remark amount qty quantity count country username surname firstname lastname nickname
    filename hostname timestamp identifier sku uuid gender
    """.split()
)
# These do so alone or after another known word. `Kansas City` is a value.
_ALONE = frozenset(
    """
    no text day time year month user customer product item shop store company city region price total sum score state
    col column field attribute property parameter setting variable word term question subject message language color
    colour department location prefecture province zip postcode telephone tel keyword currency brand age sex
    vorname nachname ort stadt strasse plz bezeichnung beschreibung kategorie kunde artikel firma datum farbe wert
    nom prenom ville pays adresse libelle categorie produit societe couleur valeur
    nombre apellido ciudad pais direccion descripcion categoria producto cliente empresa correo estado tipo codigo valor
    nome sobrenome cognome cidade citta endereco indirizzo descricao descrizione produto prodotto paese
    naam voornaam achternaam plaats woonplaats adres omschrijving namn navn nimi imie nazwisko nazwa miasto
    имя фамилия город страна адрес название наименование описание код тип
    姓 名 姓名 名字 城市 国家 地址 类型 类别 描述 备注 国 都市 都道府県 市区町村 性別 部署 所属 役職 品目 項目 値
    商品 店舗 地域 タイトル カテゴリ カテゴリー ステータス コメント メモ メール フリガナ ふりがな よみ 読み 単語
    이름 성명 주소 도시 구분 내용
    """.split()
)
# These name columns and are values too, so it takes most of a row of them.
_EITHER = frozenset(
    """
    account action activity actor agent airline airport album alias animal answer app application area artist assignee
    author bank billing birth birthplace book branch breed building business buyer campaign capital carrier channel
    child class client club command condition contact content continent county course created creator definition
    destination detail device director district division doctor document domain driver drink employee employer end
    english entity environment error event example family feature file first flavor flavour folder food format french
    from fruit full function game genre german given grade group home host industry ingredient input issue japanese job
    last lead level line link login major make maker manager manufacturer market material meaning member method middle
    model module movie nation nationality object occupation office operator option order organisation
    organization origin output owner package page parent part partner password patient payment permission person pet
    phase place plan plant platform player position priority profession project provider publisher rank rating reason
    recipient reference relation rep reporter resource response result review role room route rule sale school season
    section sector segment seller sender sentence sentiment series server service severity shape shift shipping site
    size skill song source speaker species sport staff stage start station step street student style summary supplier
    symbol system table target task teacher team territory ticker tier to topic town translation unit vendor venue
    version warehouse website what when where who work zone
    担当 担当者 拠点 支店 顧客 会社 取引先 出身 出身地 職業 色 産地 場所 意味 英語 日本語 質問 回答 著者 作者 件名
    """.split()
)
_KNOWN = _ENDINGS | _ALONE | _EITHER
# 椎名 and 海老名 are surnames, so 名 alone is no ending.
_JAPANESE_ENDING = re.compile(
    r"(?:[氏品件社店県国題駅者客署舗先目村市校ァ-ー]名|名前|名称|コード|番号|日付|日時|住所|所在地|区分|種別|種類|分類|備考"
    r"|内容|説明|状態|金額|数量|単価|アドレス|カナ)$"
)
_WORD_START = re.compile(r"(?<=[a-z])(?=[A-Z])")
_WORD = re.compile(r"[^\W\d_]+")
_WORDS_MAX = 3


def is_name(cell: str) -> bool:
    """Whether the cell can hardly be anything but the name of a column."""
    *before, last = _words(cell)
    if last in _ALONE:
        return _KNOWN.issuperset(before)
    return len(before) < _WORDS_MAX and (last in _ENDINGS or _JAPANESE_ENDING.search(last) is not None)


def may_be_name(cell: str) -> bool:
    return _KNOWN.issuperset(_words(cell)) or (len(cell) == 1 and cell.isascii())


def _words(cell: str) -> list[str]:
    """In lower case and the singular, without accents or a unit in brackets."""
    text = unicodedata.normalize("NFKD", _WORD_START.sub(" ", cell[:80])).partition("(")[0].casefold()
    text = unicodedata.normalize("NFC", re.sub("[\u0300-\u036f]", "", text))
    return [word if word in _KNOWN else word.removesuffix("s") for word in _WORD.findall(text)] or [""]
