// Package replicas tests a real gateway under load, while the processes behind it stop, die and freeze.
package replicas
