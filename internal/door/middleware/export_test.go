package middleware

var Memory = memory
