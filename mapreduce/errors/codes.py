"""MongoDB's error codes. Those that it knows only by number are named here for their cause."""

from enum import IntEnum

INTERNAL_ERROR = 1
BAD_VALUE = 2
FAILED_TO_PARSE = 9
UNSUPPORTED_FORMAT = 12
UNAUTHORIZED = 13
TYPE_MISMATCH = 14
OVERFLOW = 15
AUTHENTICATION_FAILED = 18
LOCK_TIMEOUT = 24
NAMESPACE_NOT_FOUND = 26
INDEX_NOT_FOUND = 27
PATH_NOT_VIABLE = 28
CANNOT_BACKFILL_ARRAY = 34
FILE_NOT_OPEN = 38
CONFLICTING_UPDATE_OPERATORS = 40
LOCK_BUSY = 46
NAMESPACE_EXISTS = 48
DOLLAR_PREFIXED_FIELD_NAME = 52
INVALID_ID_FIELD = 53
NOT_SINGLE_VALUE_FIELD = 54
EMPTY_FIELD_NAME = 56
COMMAND_NOT_FOUND = 59
IMMUTABLE_FIELD = 66
CANNOT_CREATE_INDEX = 67
INVALID_OPTIONS = 72
INDEX_OPTIONS_CONFLICT = 85
INDEX_KEY_SPECS_CONFLICT = 86
JS_INTERPRETER_FAILURE = 139
EXCEEDED_MEMORY_LIMIT = 146
INVALID_PIPELINE_OPERATOR = 168
CANNOT_INDEX_PARALLEL_ARRAYS = 171
QUERY_PLAN_KILLED = 175
AMBIGUOUS_INDEX_KEY_PATTERN = 181
INVALID_INDEX_SPECIFICATION_OPTION = 197
CONVERSION_FAILURE = 241
API_STRICT_ERROR = 323
COLLECTION_UUID_MISMATCH = 361
DUPLICATE_KEY = 11000
MERGE_STAGE_NO_MATCHING_DOCUMENT = 13113
UNKNOWN_ACCUMULATOR = 15952
GROUP_WITHOUT_ID = 15955
BAD_LIMIT = 15958
BAD_SORT_DIRECTION = 15975
EMPTY_SORT = 15976
OPERATOR_NOT_ALONE = 15983
EMPTY_PATH_PART = 15998
WRONG_OPERAND_COUNT = 16020
DOLLAR_IN_PATH = 16410
DOT_IN_FIELD_NAME = 16412
MOD_BY_ZERO = 16610
TWO_DATES_ADDED = 16612
AMBIGUOUS_ARRAY_INDEX = 16746
UNDEFINED_VARIABLE = 17276
UPDATE_TOO_LARGE = 17419
BAD_DATE_FORMAT = 18536
SPLIT_FIRST_CHARACTER = 28656
SPLIT_LAST_CHARACTER = 28657
BAD_SLICE = 28667
ABS_OVERFLOW = 28680
NEGATIVE_ROOT = 28714
SLICE_OF_NO_ARRAY = 28724
LOG_UNDEFINED = 28758
BAD_LOG_BASE = 28759
LOG10_UNDEFINED = 28761
ZERO_TO_NEGATIVE_POWER = 28764
LN_UNDEFINED = 28766
OUT_TO_SHARDED = 28769
PATH_COLLISION = 31249
COMPUTED_IN_EXCLUSION = 31252
INCLUSION_IN_EXCLUSION = 31253
EXCLUSION_IN_INCLUSION = 31254
ELEM_MATCH_AFTER_POSITIONAL = 31255
POSITIONAL_AFTER_ELEM_MATCH = 31256
NESTED_ELEM_MATCH = 31275
SECOND_POSITIONAL = 31276
LITERAL_IN_EXCLUSION = 31310
UNKNOWN_PROJECTION_OPERATOR = 31325
POSITIONAL_NOT_LAST = 31394
POSITIONAL_EXCLUSION = 31395
RANGE_STEP_ZERO = 34449
BAD_ZIP = 34461
ZIP_DEFAULTS_UNUSED = 34466
NO_SWITCH_BRANCH = 40066
EMPTY_SEPARATOR = 40087
EMPTY_FACET = 40169
VARYING_BUCKET_BOUNDARY = 40191
VARYING_BUCKET_DEFAULT = 40195
REPLACEMENT_NOT_A_DOCUMENT = 40228
NOT_AN_ACCUMULATOR = 40234
UNKNOWN_GRANULARITY = 40257
BAD_STAGE = 40323
UNKNOWN_STAGE = 40324
MERGE_OBJECTS_TYPE = 40400
IDL_FAILED_TO_PARSE = 40414
IDL_UNKNOWN_FIELD = 40415
UNKNOWN_TIME_ZONE = 40485
NESTED_FACET = 40600
OUTPUT_NOT_LAST = 40601
OUTSIDE_DOMAIN = 50989
REGEX_OPTIONS_TWICE = 51075
ROUND_OVERFLOW = 51080
BAD_REGEX = 51091
BAD_REGEX_OPTION = 51108
BAD_REGEX_IN_EXPRESSION = 51111
BAD_MERGE_KEY = 51132
REGEX_LIMIT = 51156
MERGE_WITHOUT_INDEX = 51183
ARRAY_MERGE_KEY = 51185
POSITIONAL_UNMATCHED = 51246
EMPTY_SUB_PROJECTION = 51270
EMPTY_PROJECTION = 51272
IF_NULL_OPERAND_COUNT = 1257300
DATE_OUT_OF_RANGE = 5166406
WINDOW_WITHOUT_SORT = 5339901
RANGE_WITHOUT_SORT = 5339902
RANK_WITHOUT_SORT = 5371602
UNKNOWN_WEEKDAY = 5439016
DECIMAL_MOD_BY_ZERO = 5733415
REPEATED_SORT_VALUE = 6050106
NO_BUCKET = 7158303
TOO_MANY_STAGES = 7749501
DESCENDING_RANGE = 8947401

RETRYABLE = {6, 7, 89, 91, 134, 189, 262, 9001, 10058, 10107, 11600, 11602, 13435, 13436}
"""The codes on which PyMongo retries a command. It never retries a cursor's later batches."""
CURSOR_LOST = {43, QUERY_PLAN_KILLED, 237, 11601}
"""The cursor expired or was killed, or the index or collection that it was reading has gone."""


class Fault(IntEnum):
    """What is wrong with an operand, in the order in which a server looks."""

    WRONG_TYPE = 0
    PAST_A_LONG = 1
    NOT_AN_INT = 2
    OUT_OF_RANGE = 3


_SEARCH_BOUND = (40096, 40096, 40096, 40097)
_DATE_PARTS = (
    "$year $month $dayOfMonth $dayOfWeek $dayOfYear $week $isoWeek $isoWeekYear $isoDayOfWeek "
    "$hour $minute $second $millisecond"
)
_OF_ONE_NUMBER = (
    "$abs $ceil $floor $sqrt $exp $ln $log10 $bitNot $degreesToRadians $radiansToDegrees "
    "$sin $cos $tan $asin $acos $atan $sinh $cosh $tanh"
)
# A server gives most operators a code for each operand, and some a code for each `Fault` of that
# operand. In both kinds of row, the last code serves for all that would follow it.
_BAD_OPERANDS: dict[str, list[int | tuple[int, ...]]] = {
    _OF_ONE_NUMBER: [28765],
    "$atan2": [51044, 51045],
    "$log": [28756, 28757],
    "$mod": [16611],
    "$pow": [28762, 28763],
    "$round $trunc": [51081, (16004, 31109, 51082, 51083)],
    "$arrayElemAt $first $last": [28689, (28690, 28691)],
    "$concatArrays": [28664],
    "$filter": [28651, (327391, 327391, 327391, 327392)],
    "$firstN $lastN $minN $maxN": [5788200, (5787902, 31109, 5787903, 5787908)],
    "$in": [40081],
    "$indexOfArray": [40090, _SEARCH_BOUND],
    "$map": [16883],
    "$range": [(34443, 34444), (34445, 34446), (34447, 34448)],
    "$reduce": [40080],
    "$reverseArray": [34435],
    "$size": [17124],
    "$slice": [SLICE_OF_NO_ARRAY, (28725, 28726), (28727, 28728, 28728, 28729)],
    "$sortArray": [2942504],
    "$allElementsTrue": [17040],
    "$anyElementTrue": [17041],
    "$setDifference": [17048, 17049],
    "$setEquals": [17044],
    "$setIntersection": [17047],
    "$setIsSubset": [17046, 17042],
    "$setUnion": [17043],
    "$concat": [16702],
    "$indexOfBytes": [40091, 40092, _SEARCH_BOUND],
    "$indexOfCP": [40093, 40094, _SEARCH_BOUND],
    "$regexMatch $regexFind $regexFindAll": [51104, 51105, 51106],
    "$replaceOne $replaceAll": [51746, 51745, 51744],
    "$split": [40085, 40086],
    "$strLenBytes": [34473],
    "$strLenCP": [34471],
    "$substr $substrBytes": [16007, (16034, 31109, 50752), (16035, 31109)],
    "$substrCP": [16007, (34450, 34451, 34451, 34455), (34452, 34453, 34453, 34454)],
    "$toLower $toUpper $strcasecmp": [16007],
    "$trim $ltrim $rtrim": [50699, 50700],
    _DATE_PARTS: [16006, 40533],
    "$dateAdd $dateSubtract": [5166403, 5439013, 5166405, 40517],
    "$dateDiff": [5166307, 5166307, 5439013, 40517, 5439015],
    "$dateFromParts": [*[40515] * 7, 40517],
    "$dateFromString": [CONVERSION_FAILURE, 40684, 40517],
    "$dateToParts": [16006, 40517, 40521],
    "$dateToString": [16006, 18533, 40517],
    "$dateTrunc": [5439012, 5439013, (5439017, 5439017, 5439017, 5439018), 40517, 5439015],
    "$arrayToObject": [40386, 40398],
    "$bsonSize": [31393],
    "$getField": [3041704],
    "$objectToArray": [40390],
    "$setField $unsetField": [4161107, 4161105],
    "$limit": [(5107201, 5107201, 5107201, BAD_LIMIT)],
    "$skip": [5107200],
    "$replaceRoot $replaceWith": [REPLACEMENT_NOT_A_DOCUMENT],
    "$unwind": [28818],
    # The second operand of an update's operator is the field that it changes.
    "$addToSet": [TYPE_MISMATCH, BAD_VALUE],
    "$pop": [FAILED_TO_PARSE, TYPE_MISMATCH],
    "$bit $currentDate $pull $pullAll $push $rename": [BAD_VALUE],
}
_BY_OPERATOR = {name: row for names, row in _BAD_OPERANDS.items() for name in names.split()}


def of_bad_operand(operator: str, position: int, fault: Fault) -> int:
    """The code for an operand, counted from 0, that the operator cannot take."""
    found = _BY_OPERATOR.get(operator, [TYPE_MISMATCH])[: position + 1][-1]
    return found if isinstance(found, int) else found[: fault + 1][-1]
