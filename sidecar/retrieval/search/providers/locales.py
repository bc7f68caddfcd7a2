"""Languages and countries in the providers' terms. Each function gives "" for a value that it does not know."""

# Each country's code, the main language of its web pages, and its English name.
_TABLE = """
AF fa afghanistan, AL sq albania, DZ ar algeria, AD ca andorra, AO pt angola, AR es argentina, AM hy armenia,
AU en australia, AT de austria, AZ az azerbaijan, BS en bahamas, BH ar bahrain, BD bn bangladesh, BB en barbados,
BY be belarus, BE nl belgium, BZ en belize, BJ fr benin, BT dz bhutan, BO es bolivia, BA bs bosnia and herzegovina,
BW en botswana, BR pt brazil, BN ms brunei, BG bg bulgaria, BF fr burkina faso, BI fr burundi, KH km cambodia,
CM fr cameroon, CA en canada, CV pt cape verde, CF fr central african republic, TD fr chad, CL es chile, CN zh china,
CO es colombia, KM fr comoros, CG fr congo, CR es costa rica, HR hr croatia, CU es cuba, CY el cyprus,
CZ cs czech republic, DK da denmark, DJ fr djibouti, DO es dominican republic, EC es ecuador, EG ar egypt,
SV es el salvador, GQ es equatorial guinea, ER ti eritrea, EE et estonia, ET am ethiopia, FJ en fiji, FI fi finland,
FR fr france, GA fr gabon, GM en gambia, GE ka georgia, DE de germany, GH en ghana, GR el greece, GT es guatemala,
GN fr guinea, HT fr haiti, HN es honduras, HK zh hong kong, HU hu hungary, IS is iceland, IN en india,
ID id indonesia, IR fa iran, IQ ar iraq, IE en ireland, IL he israel, IT it italy, JM en jamaica, JP ja japan,
JO ar jordan, KZ kk kazakhstan, KE en kenya, KW ar kuwait, KG ky kyrgyzstan, LV lv latvia, LB ar lebanon,
LS en lesotho, LR en liberia, LY ar libya, LI de liechtenstein, LT lt lithuania, LU fr luxembourg, MG fr madagascar,
MW en malawi, MY ms malaysia, MV dv maldives, ML fr mali, MT en malta, MR ar mauritania, MU en mauritius,
MX es mexico, MD ro moldova, MC fr monaco, MN mn mongolia, ME sr montenegro, MA ar morocco, MZ pt mozambique,
MM my myanmar, NA en namibia, NP ne nepal, NL nl netherlands, NZ en new zealand, NI es nicaragua, NE fr niger,
NG en nigeria, KP ko north korea, MK mk north macedonia, NO nb norway, OM ar oman, PK en pakistan, PA es panama,
PG en papua new guinea, PY es paraguay, PE es peru, PH en philippines, PL pl poland, PT pt portugal, QA ar qatar,
RO ro romania, RU ru russia, RW en rwanda, SA ar saudi arabia, SN fr senegal, RS sr serbia, SG en singapore,
SK sk slovakia, SI sl slovenia, SO so somalia, ZA en south africa, KR ko south korea, SS en south sudan, ES es spain,
LK si sri lanka, SD ar sudan, SE sv sweden, CH de switzerland, SY ar syria, TW zh taiwan, TJ tg tajikistan,
TZ sw tanzania, TH th thailand, TG fr togo, TT en trinidad and tobago, TN ar tunisia, TR tr turkey,
TM tk turkmenistan, UG en uganda, UA uk ukraine, AE ar united arab emirates, GB en united kingdom,
US en united states, UY es uruguay, UZ uz uzbekistan, VE es venezuela, VN vi vietnam, YE ar yemen, ZM en zambia,
ZW en zimbabwe
"""
_COUNTRIES = {
    code: (language, name) for code, language, name in (row.strip().split(" ", 2) for row in _TABLE.split(","))
}

# Brave and You.com refuse any value outside these lists.
_LISTED_COUNTRIES = (
    "AR AU AT BE BR CA CL DK FI FR DE HK IN ID IT JP KR MY MX NL NZ NO CN PL PT PH RU SA ZA ES SE CH TW TR GB US"
)
_LISTED_LANGUAGES = (
    "ar eu bn bg ca zh-hans zh-hant hr cs da nl en en-gb et fi fr gl de el gu he hi hu is it ja kn ko lv lt ms ml mr "
    "nb pl pt-br pt-pt pa ro ru sr sk sl es sv ta te th tr uk vi"
)
_USUAL_CODES = {"no": "nb", "nn": "nb", "iw": "he"}  # search engines know these languages by one code only
_LISTED_AS = _USUAL_CODES | {"zh": "zh-hans", "zh-tw": "zh-hant", "zh-hk": "zh-hant", "zh-mo": "zh-hant", "pt": "pt-br"}
_SCRIPT_REGIONS = {"Hans": ("CN", "SG"), "Hant": ("TW", "HK", "MO")}


def country_name(country: str) -> str:
    return _COUNTRIES.get(country, ("", ""))[1]


def listed_country(country: str) -> str:
    return country if country in _LISTED_COUNTRIES.split() else ""


def listed_language(language: str) -> str:
    """The closest listed language, in lower case: `de` for `de-AT`, `zh-hant` for `zh-TW`."""
    tag = language.lower()
    while tag and _LISTED_AS.get(tag, tag) not in _LISTED_LANGUAGES.split():
        tag = tag.rpartition("-")[0]
    return _LISTED_AS.get(tag, tag)


def locale(language: str, country: str) -> str:
    """`de` or `de-AT`, for a provider that takes both in one field. A country alone brings its main language."""
    base, *subtags = (language or _COUNTRIES.get(country, ("", ""))[0]).split("-")
    base = _USUAL_CODES.get(base, base)
    own_region = next((tag for tag in subtags if len(tag) == 2), "")
    if base == "zh":
        return _chinese_locale(subtags, own_region, country)
    region = country or own_region
    return f"{base}-{region}" if base and region else base


def _chinese_locale(subtags: list[str], own_region: str, country: str) -> str:
    """The region picks the script, so a country counts only where it writes the script that was asked for."""
    for script, regions in _SCRIPT_REGIONS.items():
        if script in subtags or (own_region in regions and not _SCRIPT_REGIONS.keys() & subtags):
            return "zh-" + next(region for region in (country, own_region, regions[0]) if region in regions)
    return f"zh-{country}" if country else "zh"
