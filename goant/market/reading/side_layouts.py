"""The headings of side tables, as keys (`headings.normalize_heading`)."""

import re

# The columns that define when a row is valid, in order of preference. `updated` is the date of a
# download. `snapshot` is a date that the user has chosen to ignore.
SIDE_DATE_ALIASES = {
    "announced": "announced fanndate anndate announcedate announcementdate pubdate publishdate "
    "filingdate datekey rdq discloseddate anndt annodt 公告日期 公告日 最新公告日期",
    "start": "start startdate indate optin from dateadded mbrstartdt sconindate "
    "纳入日期 计入日期 开始日期",
    "end": "end enddate outdate optout to thru dateremoved ending mbrenddt sconoutdate "
    "剔除日期 结束日期",
    "period": "period reportdate reportperiod statdate periodend fiscaldateending accper 报告期 "
    "currentperiodenddate calendardate 报告日 截止日期",
    "updated": "updatedate",
    "snapshot": "snapshot",
}
# These keys follow those of bars in preference. The bilingual ones are China Securities Index's.
SIDE_TABLE_ALIASES = SIDE_DATE_ALIASES | {
    "date": "effectivedate exdate dividoperatedate datadate 除权除息日 日期date",
    "symbol": "localcode 样本代码 成份券代码 成分券代码constituentcode 成份券代码constituentcode",
}

INDEX_CODE = re.compile(r"indexcode|indno|sinfowindcode|指数代码(indexcode)?")
# A table with one of these columns lists an index's members, whatever else it has.
MEMBER_LIST_MARKER = re.compile(r"成[分份]券名称(constituentname)?|样本简称")
# Columns that describe an entry of a member list, and are not values to join.
MEMBER_METADATA = re.compile(
    r"(index|con|code|stock|sec|security|company|display)?name|weight|isnew|序号|(最新)?权重.*"
    r"|mbrflg|indfam|cursign|objectid|opdate|opmode"
    r"|(股票|证券|品种|样本)?(名称|简称)|(指数|成[分份]券)(英文)?名称.*|remarks?|notes?|comments?|备注"
    rf"|{INDEX_CODE.pattern}"
)
EXCHANGE = re.compile(r"交易所.*")
# Columns that are known on their own date, even if that is a quarter's last.
CLASSIFICATION = re.compile(
    r"(industry|sector|gics|sic)(code|cd|id|group|l?\d)?$|name$|^weight|行业(代码)?$|板块|名称|简称|权重"
)
# Figures that change with the share count at a split.
PER_SHARE = re.compile(
    r"(basic|diluted|dt)?(eps|bps|bvps|dps|cfps|ocfps)(ttm|basic|diluted)?|.*pershare|.*每股[^率]*"
)
