"""One class for each kind of column. Imports no TensorFlow."""

from nice_tf.data.category_lookup import UNKNOWN_CATEGORY
from nice_tf.data.columns.base import Column, InferenceContext
from nice_tf.data.columns.category import CategoryColumn
from nice_tf.data.columns.date import DateColumn
from nice_tf.data.columns.kinds import COLUMN_CLASSES, infer_column_class
from nice_tf.data.columns.number import ContinuousColumn, WholeColumn

__all__ = [
    "COLUMN_CLASSES",
    "UNKNOWN_CATEGORY",
    "CategoryColumn",
    "Column",
    "ContinuousColumn",
    "DateColumn",
    "InferenceContext",
    "WholeColumn",
    "infer_column_class",
]
