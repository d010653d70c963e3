// Reference answers questions with the Go libraries whose behaviour Opwright must match.
//
// Its argument names a question. Each line of its input is one case, as JSON, and gets one line of output:
// {"ok": ANSWER} or {"error": MESSAGE}.
package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"log"
	"os"
)

var questions = map[string]func([]byte) (any, error){
	"bundle":     reading(bundle),
	"expression": reading(expression),
	"health":     reading(health),
	"substitute": reading(substitute),
	"values":     reading(values),
	"versions":   reading(versions),
}

// reading decodes a case for answer. A case that cannot be decoded is a fault of the test, so it ends the program.
func reading[Case any](answer func(Case) (any, error)) func([]byte) (any, error) {
	return func(line []byte) (result any, err error) {
		var given Case
		if err := json.Unmarshal(line, &given); err != nil {
			log.Fatalf("cannot read the case %s: %v", line, err)
		}
		// A controller turns a library's panic into an error too.
		defer func() {
			if cause := recover(); cause != nil {
				err = fmt.Errorf("panic: %v", cause)
			}
		}()
		return answer(given)
	}
}

func main() {
	if len(os.Args) != 2 || questions[os.Args[1]] == nil {
		log.Fatal("usage: reference bundle|expression|health|substitute|values|versions <CASES")
	}
	lines, out := bufio.NewScanner(os.Stdin), json.NewEncoder(os.Stdout)
	for lines.Scan() {
		answer, err := questions[os.Args[1]](lines.Bytes())
		reply := map[string]any{"ok": answer}
		if err != nil {
			reply = map[string]any{"error": err.Error()}
		}
		if err := out.Encode(reply); err != nil {
			log.Fatal(err)
		}
	}
	if err := lines.Err(); err != nil {
		log.Fatal(err)
	}
}
