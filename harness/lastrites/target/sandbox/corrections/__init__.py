"""Corrects moto where it does not behave as AWS documents.

A module named SERVICE.py or SERVICE_topic.py (boto3's name for the service) is imported when that
service is first used. It registers handlers with `server.registry`, and may patch moto as it loads.
One call is served at a time, so no correction needs a lock.
"""
