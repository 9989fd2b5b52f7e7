//go:build cgo

package stores

import _ "github.com/mattn/go-sqlite3"

func init() { sqliteDrivers = append(sqliteDrivers, mattn) }
