"""Llama and Mixtral with random weights."""
