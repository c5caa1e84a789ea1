"""Sums, addresses, dates, times, units and Roman numerals: how they train, and what they equal."""

import datetime
import random
import time

import pytest
from num2words import num2words

from speech_da.text import Vocabulary, normalise
from speech_da.text.scoring import score_transcript
from speech_da.text.scripts import may_be_english
from speech_da.text.spelling import readings, written_words


def errors(reference, hypothesis):
    return score_transcript(reference, hypothesis, 0, normaliser="spoken").word_errors


def label(text):
    return Vocabulary().decode(Vocabulary().encode(text))


# The first reading is the one that trains.
READ = """
$2.5B = two point five billion dollars | $2.5 billion | $2.5bn | two and a half billion dollars
£3T or €40 mn = three trillion pounds or forty million euros
$50K = fifty thousand dollars | fifty k | fifty grand | $50,000
$5-10 million = five to ten million dollars | five million to ten million dollars | $5M-$10M | $5 to $10 million
a $5-10M deal = a five to ten million dollar deal
between $5 and $10 = between five and ten dollars | between five dollars and ten dollars
$5-$10 = five to ten dollars | 5-10 dollars | five dollars to ten dollars
$5 to 10 people = five dollars to ten people
a $5 T-shirt = a five dollar t shirt
$3 million dollars = three million dollars
$4.99 = four dollars ninety nine | four ninety nine | four dollars and ninety nine cents
£12.05 = twelve pounds five | twelve oh five
99¢ = ninety nine cents | $0.99
USD 20 = twenty dollars | 20 USD | US$20 | twenty u s d
Rs. 5 lakh = five lakh rupees
$15/hr = fifteen dollars per hour | fifteen dollars an hour
1.2M users = one point two million users
flat 5B = flat five b
go to example.com. = go to example dot com | Go to Example.com
ann@example.org = ann at example dot org | a n n at example dot org
ann.lee_42@gmail.com = ann dot lee underscore forty two at gmail dot com
lee42@gmail.com = lee forty two at gmail dot com | lee four two at g mail dot com
www.bbc.co.uk/news = w w w dot b b c dot co dot u k slash news | www dot bbc dot co dot uk forward slash news
https://my-site.it = h t t p s colon slash slash my dash site dot it
johnsmith.net = johnsmith dot net | john smith dot net
10.168.0.1 = ten dot one hundred sixty eight dot zero dot one | ten dot one six eight dot oh dot one
version 3.11.2 = version three point eleven point two
3 May 2021 = third of may twenty twenty one | May 3, 2021 | may third twenty twenty one | 2021/05/03 | 03.05.2021
May 3 = may third | the third of may | 3rd May
3-Jan-21 = third of january twenty one | Jan-3-2021 | 03JAN2021 | 2021-Jan-03
25/12/2021 = the twenty fifth of december twenty twenty one | 12-25-2021 | twenty five twelve twenty twenty one
3/5/2020 = march fifth twenty twenty | the third of may twenty twenty | three slash five slash twenty twenty
Jan. 2021 = january twenty twenty one | january of twenty twenty one | 01/2021
May 3-5 = may third to fifth | may third through the fifth
1990-1995 = nineteen ninety to nineteen ninety five
14:30 = fourteen thirty | two thirty | half past two | 2:30 pm
09:00 = nine | oh nine hundred | nine o'clock | nine a m
12 pm = twelve p m | noon
9:30-10:15am = nine thirty to ten fifteen a m
9-5pm = nine to five p m
at 10.30 = at ten point three zero | at ten thirty
1:05:30 = one oh five thirty | one hour five minutes and thirty seconds
5 mg/kg/day = five milligrams per kilogram per day | five milligrams per kilo a day
two 125 mg tablets = two one hundred twenty five milligrams tablets | two one twenty five milligram tablets
50 µg, 2 L and 1 g = fifty micrograms two liters and one gram | 50 mcg two litres and one gram
100 m = one hundred meters | a hundred metres | one hundred m
60 km/h = sixty kilometers per hour | sixty kilometres an hour | 60 kph
20 m² = twenty square meters
98.6 °F = ninety eight point six degrees fahrenheit
5-10 min = five to ten minutes
1/2 tsp = one half teaspoon | half a teaspoon
1 1/2 lbs = one and a half pounds
5'11" = five foot eleven | five eleven | 5 ft 11 in | five feet eleven inches
6 in tall = six inches tall
120/80 = one hundred twenty over eighty | one twenty over eighty | 120 over 80 | one twenty eighty
90/60 mmHg = ninety over sixty millimeters of mercury
pain 7/10 = pain seven out of ten
24/7 = twenty four seven
1 pack/day = one pack per day | one pack a day
3x a 2x4 = three times a two by four
Henry VIII's wives = henry the eighth's wives
Queen Elizabeth I = queen elizabeth the first
World War II = world war two | World War 2 | world war ii
World War I was long = world war one was long
Part I, Act V = part one act five
type I diabetes = type one diabetes
stage IIIb = stage three b
stage IV = stage four
Super Bowl LVIII = super bowl fifty eight
WWII = world war two | WW2
2 x 500 mg = two times five hundred milligrams
shop.de = shop dot d e
Rocky III = rocky three
in MCMXCIV = in nineteen ninety four
2 café tables = two cafe tables | two café tables
flight 25 El Paso = flight twenty five el paso
"""


@pytest.mark.parametrize("line", READ.strip().splitlines())
def test_a_written_form_trains_as_it_is_most_often_said_and_equals_its_other_forms(line):
    written, others = line.split(" = ")
    likeliest, *others = others.split(" | ")
    assert label(written) == likeliest
    for other in others if "é" in written else [likeliest, *others]:
        assert (errors(written, other), errors(other, written)) == (0, 0), other


ORDINARY = """I mix it in; the part I like; THE BOOK I READ; at this stage I think; I told John I would; IV fluids
Start IV fluids; give Mary IV antibiotics; Malcolm X; John V. Smith; President Xi; size XL; vitamin D; an MD with a CV
a DIV in DC; so.It is; I'm in; the U.S. and e.g. this; night/day; I I I think; in the war I was a nurse"""


@pytest.mark.parametrize("text", ORDINARY.replace("\n", "; ").split("; "))
def test_ordinary_words_are_not_taken_for_numerals_addresses_or_units(text):
    assert label(text) == normalise(text) and label(f"2, {text}") == f"two {normalise(text)}"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("take 2 in the morning", "take two in the morning"),
        ("say '5' 3 times", "say five three times"),
        ("1 in 5", "one in five"),
        ("2 may be enough", "two may be enough"),
        ("a 5G phone", "a five g phone"),
        ("vq86g", "vq eighty six g"),
        ("k 4 m 7", "k four m seven"),
        ("2 M&Ms", "two m and ms"),
        ("2 TB tests", "two tb tests"),
        ("268-4418", "two hundred sixty eight four thousand four hundred eighteen"),
    ],
)
def test_a_word_after_a_number_stays_a_word(text, said):
    assert label(text) == said


DIFFERENT = """$2.5B / $2.5M; $2.5B / two dollars fifty b; $4.99 / £4.99; $4.99 / 499; 4.99 / 499; $5k / £5k
5 mg / 5 mcg; example.com / example.org; example.com / example com; 3.5.2020 / 5.3.2020; 3 May / 5 March
14:30 / 2:30 am
12 am / noon; IV fluids / four fluids; Start IV fluids / start four fluids; the part I like / the part one like
Henry VII / Henry VIII; 2 in the car / two inches the car; 120/80 / 80/120; 3/4 / 4/3; 5'11" / 511"""


@pytest.mark.parametrize("pair", DIFFERENT.replace("\n", "; ").split("; "))
def test_different_things_stay_different(pair):
    one, other = pair.split(" / ")
    assert errors(one, other) > 0 and errors(other, one) > 0


def test_a_date_in_any_order_equals_its_own_day_and_not_the_next():
    def said(day):
        nth, year = num2words(day.day, to="ordinal"), num2words(day.year, to="year")
        return [f"{day:%B} {nth} {year}", f"the {nth} of {day:%B} {year}"]

    forms = "%Y-%m-%d;%Y/%m/%d;%d/%m/%Y;%m/%d/%Y;%d.%m.%Y;%m-%d-%Y;%d %B %Y;%B %d, %Y;%d-%b-%Y;%b. %d %Y;%d%b%Y"
    draw = random.Random(0)
    for form in forms.split(";") * 3:
        day = datetime.date(1950, 1, 1) + datetime.timedelta(draw.randrange(30_000))
        written = day.strftime(form).replace("May.", "May")
        assert [errors(written, way) for way in said(day)] == [0, 0], written
        assert all(errors(written, way) for way in said(day + datetime.timedelta(1))), written


def test_every_chapter_up_to_89_is_read_as_its_number():
    for number in [*range(1, 50), *range(51, 90)]:  # a lone L is a letter
        numeral = "I" * number
        for run, short in zip(["IIIII", "VV", "XXXXX", "XXXX", "VIIII", "IIII"], "V X L XL IX IV".split(), strict=True):  # noqa: SIM905
            numeral = numeral.replace(run, short)
        assert label(f"Chapter {numeral}") == normalise(f"chapter {num2words(number)}")


def test_any_mixture_can_be_read_and_equals_itself():
    parts = [
        *"001239  $£¢.,:/-@'\"xmkB½İ\u0131µ²°",
        "May",
        "jan",
        "pm",
        "mg",
        "m\u0131n",
        "in",
        "ft",
        "USD",
        "Rs.",
        " to ",
    ]
    parts += ["2021", "12", "00", ".com", "www.", "II", "V", "Henry ", "Part ", "/day", "a ", "between ", " and "]
    draw = random.Random(0)
    for _ in range(1500):
        text = "".join(draw.choices(parts, k=draw.randrange(9)))
        assert errors(text, text) == 0
        assert score_transcript(text, "", 0, normaliser="spoken").words == errors(text, "")
        assert not any(c in "0123456789" for word in written_words(text) for way in readings(word) for c in way), text


@pytest.mark.parametrize("part", ["9", "a.", "a-", "1.", "a@", "X", "1,000", "1/"])
def test_a_long_run_of_one_thing_is_read_in_good_time(part):
    start = time.process_time()
    written_words(f"5 {part * 5000}")
    assert time.process_time() - start < 2


ENGLISH = """2 café tables; send 3 résumés; Fiancée turned 30; 4 jalapeños; 2 crème brûlées; 2 CAFÉ TABLES
3 à la carte meals; gate 25 El Paso; flight 25 el paso; La Guardia gate 4; 2 tickets Rio de Janeiro; 5 pm ET; 9 LA games
Smith et al 2020; pour 2 cups; 50 µg daily; 20 m²; 1 β blocker; call josé 5 times"""
FOREIGN = """un café pour 2; 2 cafés s'il vous plaît; table pour 2; pour 2 personnes; le train arrive à 5 heures
5 minutes de pause; Quiero 2 cafés; El vuelo 25; vuelo 25 El Paso; 3 días; La casa grande 5; Vuelo 25 de Madrid
TENGO 3 AÑOS; für 2 Personen; Das Haus 25; Der Zug 25; Ende der Woche 3; über 20 Jahre; Bus 25 fährt; мне 25; 我有3个"""


def test_a_loanword_or_a_name_leaves_a_text_english_and_other_languages_stay_foreign():
    assert [text for text in ENGLISH.replace("\n", "; ").split("; ") if not may_be_english(text)] == []
    assert [text for text in FOREIGN.replace("\n", "; ").split("; ") if may_be_english(text)] == []
