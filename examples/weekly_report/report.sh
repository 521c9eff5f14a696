#!/bin/sh
# A weekly report from a folder of Parquet files, flat or hive-partitioned. In this folder:
#
#     python make_log.py predictions
#     sh report.sh predictions
#
# It writes weekly.html and weekly.csv. Weeks start on Monday at midnight in --timezone, and
# "country" is read from folder names such as country=DE. The verdict holds each later week to the
# first eight; the default of 30 buckets would take over half a year.
#
# Every run reads the whole folder, which stays right when partitions are rewritten. If files are
# only ever added, --store weekly.db reads just the new ones.
set -eu

streameval report "$1" \
    --label is_fraud --score probability --time scored_at \
    --metrics roc_auc,precision,recall --threshold 0.5 \
    --every 1w --timezone Europe/Berlin --by country --reference 8w \
    --html weekly.html --format csv > weekly.csv
