package jsonscan

import (
	"bytes"
	"encoding/hex"
	"unicode/utf16"
	"unicode/utf8"
)

// Unescape returns the text that a string's spelling stands for. It may be the spelling itself.
func Unescape(spelling []byte) []byte {
	if bytes.IndexByte(spelling, '\\') < 0 {
		return spelling
	}
	return AppendUnescaped(make([]byte, 0, len(spelling)), spelling)
}

// AppendUnescaped adds the text that a string's spelling stands for. As lenient parsers
// do, it reads \x41 as a character, and an unknown escape as the character after it.
func AppendUnescaped(dst, spelling []byte) []byte {
	for i := 0; i < len(spelling); i++ {
		if spelling[i] != '\\' || i+1 == len(spelling) {
			dst = append(dst, spelling[i])
			continue
		}
		if c, length := numericEscape(spelling[i:]); length > 0 {
			dst = utf8.AppendRune(dst, c)
			i += length - 1
			continue
		}
		i++
		dst = append(dst, escapedByte(spelling[i]))
	}
	return dst
}

func escapedByte(c byte) byte {
	switch c {
	case 'b':
		return '\b'
	case 'f':
		return '\f'
	case 'n':
		return '\n'
	case 'r':
		return '\r'
	case 't':
		return '\t'
	default:
		return c
	}
}

// numericEscape reads the character whose number begins text, which may take a
// surrogate pair. The length is 0 if there is none.
func numericEscape(text []byte) (c rune, length int) {
	c, length = codeUnit(text)
	if !utf16.IsSurrogate(c) {
		return c, length
	}
	low, lowLength := codeUnit(text[length:])
	if pair := utf16.DecodeRune(c, low); pair != utf8.RuneError {
		return pair, length + lowLength
	}
	return utf8.RuneError, length
}

func codeUnit(text []byte) (unit rune, length int) {
	var number [2]byte
	var err error
	switch {
	case len(text) >= len(`\u0000`) && text[0] == '\\' && text[1] == 'u':
		length = len(`\u0000`)
		_, err = hex.Decode(number[:], text[2:length])
	case len(text) >= len(`\x00`) && text[0] == '\\' && text[1] == 'x':
		length = len(`\x00`)
		_, err = hex.Decode(number[1:], text[2:length])
	}
	if err != nil {
		return 0, 0
	}
	return rune(number[0])<<8 | rune(number[1]), length
}
