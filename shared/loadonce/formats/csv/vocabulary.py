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
    source no text day time year month user customer product item shop store company city region price total sum
    score state col column field attribute property parameter setting variable
    word term question subject message language color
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
    abbreviation abteilung account acronym action activity actor after agent airline airport album alias animal answer
    app applicant application approver area artist asset assignee assignment attendee audience author bank before beruf
    billing birth birthplace book borough borrower branch breed building business buyer campaign candidate capital cargo
    carrier cause channel chapter character child chinese class client club coach collection command composer condition
    contact content continent contractor county course created creator cuisine database dataset definition degree
    delivery departamento departement destination detail device diagnosis director discipline dish distributor district
    division doctor document domain drink driver dst effect employee employer end english entity environment episode
    equipe equipment equipo error event example expansion explanation facility faculty family feature file film first
    flavor flavour floor folder food format fournisseur framework french from fruit full function game genre german
    given goal grade group gruppe guest hauptstadt hersteller hobby holder home hospital host hotel image importer
    indication industry ingredient input inspector institution instructor instrument interest issue italian japanese job
    korean land last lead league lesson level library license lieferant line link list locale login major make maker
    manager manufacturer marca marke market marque material meal meaning medium member mentor method metier metric
    middle mitarbeiter model module motto movie nation nationality neighborhood network notice object occupation office
    operator option order organisation organization organizer origin outcome outlet output owner package parent
    part participant partner party password patient payment permission person pet phase phrase place plan planet plant
    platform player policy port portuguese position presenter priority process producer profession program project
    prompt proveedor provider publisher purpose quote rank rating reason recipe recipient reference relation rep
    replacement reporter repository requester requirement resource response responsible result review reviewer risk role
    room route rule sale school scope season section sector segment seller sender sentence sentiment series server
    service severity shape shift shipping site size skill slug song spanish speaker species sponsor sport src
    staff stage standort start station step stream street student studio style subcategory subsidiary suburb summary
    supervisor supplier symbol synonym system table task teacher team technology tenant territory theme ticker
    tier to tool topic town track trainer translation treatment tutor unit university usage vehicle vendor venue version
    visitor warehouse website what when where who winner work workspace writer zone
    エリア グループ ジャンル チーム ブランド メーカー 上司 仕入先 件名 会社 作者 倉庫 出版社 出身 出身地
    取引先 回答 場所 学校 学部 定義 宛先 従業員 得意先 意味 担当 担当者 拠点 支店 日本語 本文 業種 理由
    産地 用語 略称 社員 科目 職業 職種 色 英語 著者 質問 路線 送信者 部課 部門 顧客 駅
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
    return [_singular(word) for word in _WORD.findall(text)] or [""]


def _singular(word: str) -> str:
    forms = word, word.removesuffix("s"), word.removesuffix("es"), word.removesuffix("ies") + "y"
    return next((form for form in forms if form in _KNOWN), word)
