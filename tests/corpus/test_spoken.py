# ruff: noqa: RUF001
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fcpfl_app.corpus.text import scoring_text

ENGLISH = {
    "$5 million": "five million dollars",
    "$1.5bn or £2k": "one point five billion dollars or two thousand pounds",
    "$0.50 $.50 50¢ 1¢": "fifty cents fifty cents fifty cents one cent",
    "£0.01 and 20p": "one penny and twenty pence",
    "5€, € 1, 5,50 €": "five euros one euro five euros fifty",
    "$1,200.00 and $1.25": "one thousand two hundred dollars and one dollar twenty five",
    "$5-10 or US$3 or 4 EUR": "five to ten dollars or three dollars or four euros",
    "a $5 bill, $5 dollars, ¥500": "a five dollar bill five dollars five hundred yen",
    "$5 more": "five dollars more",
    "-5 degrees": "minus five degrees",
    "−1°C to +98.6℉": "minus one degree celsius to plus ninety eight point six degrees fahrenheit",
    "COVID-19 - 5 cases": "covid nineteen five cases",
    "2+2=4, 3 x 4, 100 - 7 = 93": "two plus two equals four three times four "
    "one hundred minus seven equals ninety three",
    "#1, <5%, ±2": "number one less than five percent plus or minus two",
    "5-10% and 1-2-3": "five to ten percent and one two three",
    "555-0100": "five five five zero one zero zero",
    "500-1000 mg": "five hundred to one thousand mg",
    "at 3.30 pm, 3.30 amps": "at three thirty pm three point three zero amps",
    ".5": "point five",
    "wait...5 end.5": "wait five end five",
    "1/2 cup": "half a cup",
    "½ an hour, 1/2 hour, a 1/2 inch": "half an hour half an hour a half inch",
    "1½ cups, 2 3/4": "one and a half cups two and three quarters",
    "3/4 cup, 1/8 of it, 2/3rds": "three quarters of a cup an eighth of it two thirds",
    "24/7, 9/11, 1/2/20": "twenty four seven nine eleven one two twenty",
    "in 1871": "in eighteen seventy one",
    "in 1066 soldiers came": "in ten sixty six soldiers came",
    "1871 was, the 1800s": "eighteen seventy one was the eighteen hundreds",
    "1914-18, 1905": "nineteen fourteen to eighteen nineteen oh five",
    "1250 people, 1000": "one thousand two hundred and fifty people one thousand",
    "the 21st of 1,000": "the twenty first of one thousand",
    "007 at 3:05, 4:00, 5:00 pm": "zero zero seven at three oh five four o'clock five pm",
    "2.5% & $1": "two point five percent and one dollar",
    "Mr. Lee and Dr. Wu": "mister lee and doctor wu",
    "MRS LEE, Ms Wu, Prof. Ng Jr.": "missus lee miz wu professor ng junior",
    "St. John of Main St. and Elm Dr.": "saint john of main street and elm drive",
    "I saw the Dr. today. Ask Dr. Wu": "i saw the doctor today ask doctor wu",
    "Gen. Lee, Col, etc.": "general lee col et cetera",
    "dr drink, St- stool, MS. An MR scan": "dr drink st stool ms an mr scan",
}


@pytest.mark.parametrize(("typed", "said"), ENGLISH.items())
def test_english_is_scored_as_it_is_said(typed, said):
    assert scoring_text(typed, "en") == said


@pytest.mark.parametrize(
    ("language", "typed", "said"),
    [
        ("de", "1 € oder 2,50 €", "ein euro oder zwei euro fünfzig"),
        ("de", "-5° und 3 % 1871", "minus fünf grad und drei prozent achtzehnhunderteinundsiebzig"),
        ("fr", "5 € & 1,5 %", "cinq euros et un virgule cinq pour cent"),
        ("de", "0,50 € oder 1.50 €", "fünfzig cent oder ein euro fünfzig"),
        ("de", "20°C, 0,01 €", "zwanzig grad celsius ein cent"),
        ("fr", "1 000 fois, 2 500 €", "mille fois deux mille cinq cents euros"),
        ("fr", "2 500 fois", "deux cinq cents fois"),  # they may be two numbers
        ("es", "$1", "un dólar"),
        ("tr", "Irmak IŞIK ışık İyi I\u0307yi", "ırmak ışık ışık iyi iyi"),
        ("de", "Irmak Dr. Wu", "irmak dr wu"),
    ],
)
def test_signs_and_case_follow_the_language(language, typed, said):
    assert scoring_text(typed, language) == said


PARTS = [*"0125 .,-/$€¢%°½()[]:", "19", "000", "Mr", "Dr", "st", " scan", "m", "a ", "th"]


@given(st.lists(st.sampled_from(PARTS), max_size=10).map("".join))
def test_no_digit_stays_and_scoring_it_again_changes_nothing(typed):
    once = scoring_text(typed, "en")
    assert not any(map(str.isdigit, once))
    assert scoring_text(once, "en") == once
