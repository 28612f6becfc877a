"""The word lists behind the single-valued attributes."""

from . import calendar
from .wording import word_set

MONTHS, WEEKDAYS = frozenset(calendar.MONTHS), frozenset(calendar.WEEKDAYS)
# What may follow a value without being a fact of its own.
WHEN = (
    MONTHS
    | WEEKDAYS
    | word_set(
        """for since last this ago about over in on few couple while day days week weeks weekly month months
    year years yesterday today full time long good of as"""
    )
)
PAINTED = word_set("car bike van truck house door hair")
COLORS = word_set("red orange yellow green blue purple pink brown black white grey gray silver")

# Whom a person has one of, and whom they often have one of. Anybody else needs a name.
SOLE_PEOPLE = word_set(
    """mother father wife husband partner spouse boyfriend girlfriend fiance fiancee fiancé fiancée boss
    manager supervisor landlord landlady gp doctor dentist therapist broker realtor agent accountant"""
)
CLOSE_PEOPLE = word_set("sister brother son daughter parents grandmother grandfather grandma grandpa dog cat")
MANY_PEOPLE = word_set(
    """friend friends mate buddy colleague coworker neighbor neighbour cousin aunt uncle niece nephew kid client
    student teacher roommate flatmate classmate teammate ex patient customer"""
)

# In "my … is …", the last noun says what sort of value makes it single-valued.
NUMBERED = word_set(
    """number id code budget salary rent income mortgage weight height size age address postcode zip extension
    dose dosage rate limit score gpa spot desk seat room phone mobile cell allowance commute pin handicap"""
)
SCHEDULED = word_set(
    """appointment flight meeting interview exam deadline wedding surgery birthday anniversary birth date
    reservation checkup party presentation"""
)
NAMED = word_set("name surname nickname username email timezone zone pronouns major title type bank provider")
# A person has many of these, each with its own number.
SERIAL = word_set(
    "ticket order case reference tracking booking invoice confirmation claim serial lucky other"
)

# Titles on one line may describe the same job.
OCCUPATIONS = [
    word_set(line)
    for line in """
    nurse midwife practitioner
    doctor physician surgeon gp pediatrician cardiologist psychiatrist radiologist
    engineer developer programmer dev architect scientist analyst researcher
    teacher professor lecturer tutor educator researcher principal
    scientist chemist biologist physicist professor lecturer
    lawyer attorney solicitor barrister paralegal
    accountant auditor bookkeeper banker analyst
    designer illustrator architect
    chef
    waiter waitress bartender barista server
    therapist psychologist counsellor counselor physiotherapist
    journalist reporter editor
    receptionist secretary assistant administrator clerk
    cashier salesperson salesman
    electrician technician
    firefighter paramedic
    vet veterinarian
    carpenter builder
    mechanic technician
    translator interpreter
    hairdresser barber
    """.strip().splitlines()
] + [
    frozenset([job])
    for job in word_set("dentist pharmacist plumber pilot librarian farmer realtor recruiter florist")
]
# These go with any occupation, so they replace one only when the speaker says that it changed.
ROLES = word_set(
    "manager director consultant founder freelancer student writer photographer artist cook baker"
)

NOT_FOR_A_LIVING = word_set(
    """terrible bad good great decent awful hopeless natural born amateur former retired aspiring volunteer
    hobby private trained qualified part weekend"""
)

NOT_PLACES = word_set(
    "fear hope denial past moment home night nights weekends fun free myself money living own"
)
WITHIN_WORKPLACES = word_set(
    "team department desk room role position shift shifts table seat floor office branch"
)
CITY_OF = {
    district: (*city.split(),)
    for city, districts in {
        "new york": "brooklyn manhattan queens bronx harlem",
        "london": "camden hackney islington brixton greenwich westminster",
        "los angeles": "hollywood",
        "berlin": "kreuzberg",
        "tokyo": "shibuya shinjuku",
    }.items()
    for district in districts.split()
}
# A town and the region around it can both be home.
_REGIONS = """
    africa america asia europe scandinavia us usa states united_states uk united_kingdom britain england
    scotland wales ireland northern_ireland france germany spain portugal italy netherlands holland belgium
    switzerland austria poland czechia czech_republic slovakia hungary romania bulgaria greece croatia serbia
    slovenia ukraine russia sweden norway denmark finland iceland estonia latvia lithuania turkey israel egypt
    morocco nigeria ghana kenya ethiopia tanzania uganda south_africa uae saudi_arabia iran iraq india pakistan
    bangladesh nepal sri_lanka china japan korea south_korea taiwan thailand vietnam malaysia indonesia
    philippines australia new_zealand canada mexico brazil argentina chile peru colombia ecuador venezuela
    alabama alaska arizona arkansas california colorado connecticut delaware florida georgia hawaii idaho
    illinois indiana iowa kansas kentucky louisiana maine maryland massachusetts michigan minnesota mississippi
    missouri montana nebraska nevada new_hampshire new_jersey new_mexico north_carolina north_dakota ohio
    oklahoma oregon pennsylvania rhode_island south_carolina south_dakota tennessee texas utah vermont virginia
    washington west_virginia wisconsin wyoming ontario quebec alberta british_columbia queensland bavaria
    catalonia tuscany yorkshire cornwall bay_area midwest
"""
REGIONS = frozenset(name.replace("_", " ") for name in _REGIONS.split())
